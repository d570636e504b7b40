//! Takes an unsigned number apart into its digits and the marks between them.

/// The bytes of a word, all set to one value.
const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Digits {
    /// All digits as one number. It wraps if there are too many.
    pub value: u64,
    /// The digits before the first mark, between the last two, and since the last.
    pub lead: usize,
    pub group: usize,
    pub run: usize,
    /// How many marks there are, and the first and last of them.
    pub count: usize,
    pub first: u8,
    pub last: u8,
}

fn is_mark(byte: u8) -> bool {
    matches!(byte, b'.' | b',' | b' ' | b'\'')
}

impl Digits {
    /// `None` if the text has anything else, or marks that cannot be those of thousands.
    #[inline(always)]
    pub fn of(text: &[u8]) -> Option<Self> {
        let mut own = Self::default();
        for &byte in text {
            let digit = byte.wrapping_sub(b'0');
            if digit < 10 {
                own.value = own.value.wrapping_mul(10).wrapping_add(u64::from(digit));
                own.run += 1;
                continue;
            }
            if !is_mark(byte) {
                return None;
            }
            if own.count == 0 {
                (own.first, own.lead) = (byte, own.run);
            } else if own.last == own.first && (own.run == 3 || (own.run == 2 && own.first == b',')) {
                // Groups of two are Indian: 12,34,567.
                own.group = own.run;
            } else {
                return None;
            }
            (own.count, own.last, own.run) = (own.count + 1, byte, 0);
        }
        Some(own)
    }

    /// The same for four to eight bytes with one mark, as most amounts are. It has no branch that
    /// depends on their length, which the processor could not predict.
    #[inline(always)]
    pub fn in_one_word(text: &[u8]) -> Option<Self> {
        let (front, back) = (text.first_chunk()?, text.last_chunk()?);
        let padding = 8 * 8_usize.checked_sub(text.len())?;
        let digits = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes) ^ each(b'0') as u32);
        let word = digits(front) << padding | digits(back) << 32;
        let marks = (((word & each(0x7f)) + each(0x80 - 10)) | word) & each(0x80);
        if !marks.is_power_of_two() {
            return None;
        }
        let at = marks.trailing_zeros() as usize - 7;
        let (mark, run) = ((word >> at) as u8 ^ b'0', 7 - at / 8);
        let word = (word & ((1 << at) - 1)) << 8 | word & (!0xff << at);
        // Neighbouring digits are joined into twos, fours and then all eight.
        let word = (word.wrapping_mul(10) + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
        let word = (word.wrapping_mul(100) + (word >> 16)) & 0x0000_ffff_0000_ffff;
        let value = (word.wrapping_mul(10_000) + (word >> 32)) & 0xffff_ffff;
        let lead = text.len() - 1 - run;
        is_mark(mark).then_some(Self { value, lead, group: 0, run, count: 1, first: mark, last: mark })
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::Digits;

    #[test]
    fn a_word_is_read_as_its_bytes_are() {
        let (mut random, mut read) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..20_000 {
            let length = random.random_range(0..11);
            let text: Vec<u8> =
                (0..length).map(|_| *b"00112345678999.,' -/:e\xb0".choose(&mut random).unwrap()).collect();
            if let Some(digits) = Digits::in_one_word(&text) {
                assert_eq!(Some(digits), Digits::of(&text), "{text:?}");
                read += 1;
            }
        }
        assert!(read > 500, "{read}");
    }
}
