//! A Bloom filter over the hashes of some keys.

use datafusion::arrow::buffer::BooleanBuffer;

/// It lets about one other key in a thousand through, which the caller must tell apart.
pub struct Sieve(Vec<u64>);

impl Sieve {
    pub fn of<'a>(hashes: impl Iterator<Item = &'a [u64]> + Clone) -> Self {
        let keys: usize = hashes.clone().map(<[u64]>::len).sum();
        let mut sieve = Self(vec![0; keys.div_ceil(2).next_power_of_two()]);
        for &hash in hashes.flatten() {
            let (word, bits) = sieve.place(hash);
            sieve.0[word] |= bits;
        }
        sieve
    }

    /// Four bits of one word, so that a probe touches memory once.
    fn place(&self, hash: u64) -> (usize, u64) {
        let bits = [40, 46, 52, 58].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
        (hash as usize & (self.0.len() - 1), bits)
    }

    pub fn passes(&self, hashes: &[u64]) -> BooleanBuffer {
        BooleanBuffer::collect_bool(hashes.len(), |row| {
            let (word, bits) = self.place(hashes[row]);
            self.0[word] & bits == bits
        })
    }
}
