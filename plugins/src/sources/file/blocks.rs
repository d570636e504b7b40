//! Cuts a text file into blocks of whole records, and reads the blocks on all cores.
//!
//! Reading, hashing and cutting go in order, under a lock. They are a small part of the work, and
//! the same for plain, packed and re-encoded files.

use engine::{Error, Result, arrow::buffer::Buffer, source::STRETCH_ROWS};

use super::{
    decode::{CHARACTER_BYTES, Decoded},
    input::Input,
    reading::{Extent, Reading},
    workers,
};
use crate::sources::rows::{Rows, STRETCH_BYTES, Tally};

pub const BLOCK_BYTES: usize = 1 << 20;
/// The limit for a row of a text file, and so for a cell.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

pub struct Block<'a> {
    pub text: &'a str,
    /// The number of its first line.
    pub line: u64,
    pub is_last: bool,
}

struct Bytes {
    buffer: Buffer,
    line: u64,
    lines: usize,
    is_last: bool,
}

pub struct Blocks<'a> {
    reading: &'a Reading<'a>,
    text: Decoded,
    /// What has been read and not yet handed on.
    pending: Vec<u8>,
    /// Where `pending` begins.
    line: u64,
    offset: u64,
    has_ended: bool,
}

/// Counts LF, CRLF and CR alike.
pub fn line_ends(text: &[u8]) -> usize {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    memchr::memchr_iter(b'\n', text).count() + lone_returns.count()
}

/// Where the last line of `text` begins.
pub fn last_line(text: &[u8]) -> usize {
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1)
}

impl<'a> Blocks<'a> {
    pub fn open(reading: &'a Reading<'a>) -> Result<Self> {
        let input = reading.input;
        let text = Decoded::new(input.open()?, reading.def.encoding.map(|encoding| encoding.0));
        let text = text.map_err(|cause| input.unreadable(cause))?;
        let mut blocks = Self { reading, text, pending: Vec::new(), line: 1, offset: 0, has_ended: false };
        blocks.fill(reading.block_bytes)?;
        // The first line says how to read the others, so the head must hold all of it.
        while !blocks.has_ended && blocks.pending.len() <= MAX_RECORD_BYTES && last_line(&blocks.pending) == 0
        {
            blocks.fill(blocks.pending.len() + BLOCK_BYTES)?;
        }
        Ok(blocks)
    }

    /// The start of the file, as far as it is valid text.
    pub fn head(&self) -> &str {
        match simdutf8::compat::from_utf8(&self.pending) {
            Ok(text) => text,
            Err(flaw) => str::from_utf8(&self.pending[..flaw.valid_up_to()]).unwrap_or_default(),
        }
    }

    /// Refuses a file whose start is not text. This explains a header that cannot be found.
    pub fn check_head(&self) -> Result<()> {
        let (input, head) = (self.reading.input, self.head());
        let signs: [(&[u8], _); 5] = [
            (b"PK\x03\x04", "a zip archive or workbook; unpack it, or give the source `format: xlsx`"),
            (b"PAR1", "a Parquet file; give the source `format: parquet`"),
            (b"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook; save it as xlsx or CSV"),
            (b"\x1f\x8b", "packed with gzip; end its name with .gz"),
            (b"\x28\xb5\x2f\xfd", "packed with zstd; end its name with .zst"),
        ];
        if let Some((_, what)) = signs.iter().find(|(sign, _)| self.pending.starts_with(sign)) {
            return Err(Error::refused(
                format!("{} is not a text file", input.name),
                format!("it is {what}"),
            ));
        }
        if head.bytes().take(64).any(|byte| byte == 0) {
            return Err(not_text(input, "UTF-8", 1, "utf-16le"));
        }
        let cut_letter = if self.has_ended { 0 } else { CHARACTER_BYTES };
        if head.len() + cut_letter < self.pending.len() {
            return Err(not_text(
                input,
                "UTF-8",
                self.line + line_ends(head.as_bytes()) as u64,
                "windows-1252",
            ));
        }
        Ok(())
    }

    /// Reads until about `bytes` are pending, or to the end.
    fn fill(&mut self, bytes: usize) -> Result<()> {
        let input = self.reading.input;
        while !self.has_ended && self.pending.len() < bytes {
            let mut filled = self.pending.len();
            let room =
                (bytes - filled).min(filled.max(input.likely_bytes() as usize)).max(64) + CHARACTER_BYTES;
            self.pending.reserve_exact(room);
            self.pending.resize(filled + room, 0);
            while !self.has_ended && self.pending.len() - filled >= CHARACTER_BYTES {
                let count = self.text.read(&mut self.pending[filled..]).map_err(|e| input.unreadable(e))?;
                (filled, self.has_ended) = (filled + count, count == 0);
            }
            self.pending.truncate(filled);
        }
        if self.text.is_malformed {
            let line = self.line + line_ends(&self.pending) as u64;
            return Err(not_text(input, self.text.encoding.name(), line, "windows-1252"));
        }
        Ok(())
    }

    /// Hands on the first `bytes` that are pending.
    fn split_off(&mut self, bytes: usize) -> Bytes {
        let rest = self.pending.split_off(bytes);
        let block = std::mem::replace(&mut self.pending, rest);
        let (line, lines) = (self.line, line_ends(&block));
        // The two halves of a CRLF are one line end.
        let halved = block.ends_with(b"\r") && self.pending.starts_with(b"\n");
        (self.line, self.offset) = (line + lines as u64 - u64::from(halved), self.offset + bytes as u64);
        Bytes { buffer: block.into(), line, lines, is_last: self.has_ended && self.pending.is_empty() }
    }

    /// Passes over `preamble` bytes or, in a file that has grown, over all that was loaded before.
    fn skip(&mut self, preamble: usize) -> Result<()> {
        let mut last = self.split_off(preamble).buffer.last().copied();
        let Some(loaded) = self.reading.resume else { return Ok(()) };
        while self.offset < loaded && !(self.has_ended && self.pending.is_empty()) {
            self.fill(BLOCK_BYTES + 1)?;
            let bytes = self.pending.len().min(BLOCK_BYTES).min((loaded - self.offset) as usize);
            last = self.split_off(bytes).buffer.last().copied();
        }
        self.fill(1)?;
        if [last, self.pending.first().copied()].iter().any(|byte| matches!(byte, Some(b'\n' | b'\r'))) {
            return Ok(());
        }
        let (name, source) = (&self.reading.input.name, &self.reading.pass.shape.name);
        Err(Error::refused(
            format!("{name}, line {}: this row was cut short when it was loaded, and goes on now", self.line),
            format!(
                "`deltachain replace-request ID {name}` loads it again in the place of that request; \
                 `deltachain requests {source}` shows the id"
            ),
        ))
    }

    /// `cut` says how much of a text is whole records.
    fn next(&mut self, cut: &impl Fn(&[u8]) -> usize) -> Result<Option<Bytes>> {
        let mut bytes = self.reading.block_bytes;
        loop {
            self.fill(bytes)?;
            if self.has_ended && self.pending.len() <= bytes {
                return Ok((!self.pending.is_empty()).then(|| self.split_off(self.pending.len())));
            }
            // A little is left over, so that the last block is known as such.
            match cut(&self.pending[..bytes - 2]) {
                0 if bytes > MAX_RECORD_BYTES => break,
                0 => bytes = (bytes * 2).min(MAX_RECORD_BYTES + 4),
                whole => return Ok(Some(self.split_off(whole))),
            }
        }
        let (name, limit) = (&self.reading.input.name, MAX_RECORD_BYTES >> 20);
        Err(Error::refused(
            format!("{name}, line {}: the row is longer than the limit of {limit} MiB", self.line),
            "look in that line for a quote that is opened and never closed",
        ))
    }

    /// Reads the records after `preamble`: `parse` hands those of one block to the rows.
    pub fn read(
        mut self,
        preamble: usize,
        cut: impl Fn(&[u8]) -> usize + Send,
        parse: impl Fn(Block<'_>, &mut Rows<'_>) -> Result<()> + Sync,
    ) -> Result<(Tally, Extent)> {
        self.skip(preamble)?;
        let reading = self.reading;
        let left = reading.input.likely_bytes().saturating_sub(self.offset) as usize;
        let share = (left / workers::count(&reading.pass)).clamp(reading.block_bytes, STRETCH_BYTES);
        let (blocks, mut stop) = (&mut self, false);
        let stretches = std::iter::from_fn(move || {
            let (mut stretch, mut bytes, mut lines) = (Vec::new(), 0, 0);
            while !stop && bytes < share && lines < STRETCH_ROWS {
                let Some(block) = blocks.next(&cut).transpose() else { break };
                stop = block.is_err() || reading.pass.intake.is_none();
                if let Ok(block) = &block {
                    (bytes, lines) = (bytes + block.buffer.len(), lines + block.lines);
                }
                stretch.push(block);
            }
            (!stretch.is_empty()).then_some(stretch)
        });
        let is_big = left > reading.block_bytes && reading.pass.intake.is_some();
        let tally = workers::read(stretches, is_big, &reading.pass, |stretch, rows| {
            for block in stretch {
                let Bytes { buffer, line, lines, is_last } = block?;
                let text = simdutf8::compat::from_utf8(&buffer).map_err(|flaw| {
                    let line = line + line_ends(&buffer[..flaw.valid_up_to()]) as u64;
                    not_text(reading.input, "UTF-8", line, "windows-1252")
                })?;
                rows.expect(lines + 1, &buffer);
                parse(Block { text, line, is_last }, rows)?;
                rows.write(Vec::new())?;
                reading.pass.count_bytes(buffer.len() as u64);
            }
            Ok(())
        })?;
        Ok((tally, Extent { digest: self.text.digest(), text_bytes: Some(self.offset) }))
    }
}

fn not_text(input: &Input, encoding: &str, line: u64, example: &str) -> Error {
    Error::refused(
        format!(
            "{}, line {line}: this is not {encoding} text, so the source must name its `encoding`",
            input.name
        ),
        format!(
            "give the source the file's encoding, as in `encoding: {example}`, or save the file as UTF-8"
        ),
    )
}
