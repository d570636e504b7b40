//! A file's content as UTF-8.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::input::{Content, Digest};

const DECODE_BYTES: usize = 32 * 1024;
/// The most bytes that one character can add to a buffer.
pub const CHARACTER_BYTES: usize = 8;

pub struct Decoded {
    content: BufReader<Chain<Cursor<Vec<u8>>, Content>>,
    /// `None` for UTF-8, which passes as it is and is checked later, on all cores.
    decoder: Option<Decoder>,
    pub encoding: &'static Encoding,
    pub is_malformed: bool,
    has_ended: bool,
}

impl Decoded {
    /// A byte order mark overrules `declared`.
    pub fn new(mut content: Content, declared: Option<&'static Encoding>) -> io::Result<Self> {
        let mut front = Vec::new();
        content.by_ref().take(3).read_to_end(&mut front)?;
        let (encoding, mark) = Encoding::for_bom(&front).unwrap_or((declared.unwrap_or(UTF_8), 0));
        let decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        let buffered = if decoder.is_some() { DECODE_BYTES } else { 0 };
        let content = BufReader::with_capacity(buffered, Cursor::new(front.split_off(mark)).chain(content));
        Ok(Self { content, decoder, encoding, is_malformed: false, has_ended: false })
    }

    pub fn digest(&self) -> Digest {
        self.content.get_ref().get_ref().1.digest()
    }

    /// Reads into a buffer of at least [`CHARACTER_BYTES`]. Nothing comes at the end, or once the
    /// content [`is_malformed`](Self::is_malformed).
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(decoder) = &mut self.decoder else { return self.content.read(buffer) };
        while !self.has_ended && !self.is_malformed {
            let bytes = self.content.fill_buf()?;
            self.has_ended = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, buffer, self.has_ended);
            self.content.consume(read);
            self.is_malformed = matches!(result, DecoderResult::Malformed(..));
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
