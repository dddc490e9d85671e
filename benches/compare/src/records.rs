//! The keys and values that the workloads store, and the checks on what comes back.
//!
//! A record is known by its index. Keys sort as their indexes do. A value holds its index, a version
//! that each overwrite raises, and filler.

use std::slice::ChunksExact;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Scrambles a number: the output function of SplitMix64.
#[inline]
pub fn scramble(number: u64) -> u64 {
    let x = number.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// A seeded stream of numbers, the same for every engine.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(scramble(seed))
    }

    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(1);
        ((u128::from(scramble(self.0)) * u128::from(bound)) >> 64) as u64
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum KeyShape {
    /// The index as 16 decimal digits.
    Decimal,
    /// 24 random bytes.
    Random,
    /// 32 random bytes.
    Hash,
}

/// The records of one dataset.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Records {
    pub count: u64,
    pub shape: KeyShape,
    pub value_len: usize,
}

impl Records {
    pub fn key_len(&self) -> usize {
        match self.shape {
            KeyShape::Decimal => 16,
            KeyShape::Random => 24,
            KeyShape::Hash => 32,
        }
    }

    #[inline]
    pub fn write_key(&self, index: u64, key: &mut [u8]) {
        match self.shape {
            KeyShape::Decimal => key.copy_from_slice(&decimal_key(index)),
            KeyShape::Random | KeyShape::Hash => {
                // Each index draws from its own share of the key space, so loading needs no sort.
                let share = u64::MAX / self.count;
                let noise = scramble(index);
                let words =
                    [index * share + noise % share, scramble(noise), scramble(!noise), scramble(noise ^ 1)];
                key.copy_from_slice(&words.map(u64::to_be_bytes).as_flattened()[..key.len()]);
            }
        }
    }

    pub fn keys(&self, indexes: &[u64]) -> Packed {
        Packed::build(self.key_len(), indexes.iter().copied(), |index, key| self.write_key(index, key))
    }

    /// Whole records at version 0, each a key followed by its value.
    pub fn pairs(&self, indexes: impl ExactSizeIterator<Item = u64>) -> Packed {
        let filler = self.filler();
        Packed::build(self.key_len() + self.value_len, indexes, |index, pair| {
            let (key, value) = pair.split_at_mut(self.key_len());
            self.write_key(index, key);
            value.copy_from_slice(&filler);
            stamp(value, index, 0);
        })
    }

    /// A value that still needs its [`stamp`].
    pub fn filler(&self) -> Vec<u8> {
        (0..self.value_len as u64).map(|at| scramble(at) as u8).collect()
    }

    /// What reading these records in this order must add up to.
    pub fn tally(&self, indexes: impl IntoIterator<Item = u64>) -> Tally {
        Tally::of(indexes.into_iter().map(|index| index ^ ((self.value_len as u64) << 48)))
    }
}

#[inline]
pub fn decimal_key(index: u64) -> [u8; 16] {
    // Splits eight digits into halves three times over, all in one word.
    let eight = |number: u64| {
        let fours = (number / 10_000) | ((number % 10_000) << 32);
        let high = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
        let twos = high | ((fours - high * 100) << 16);
        let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
        u128::from(tens | ((twos - tens * 10) << 8) | 0x3030_3030_3030_3030)
    };
    (eight(index / 100_000_000) | (eight(index % 100_000_000) << 64)).to_le_bytes()
}

#[inline]
pub fn stamp(value: &mut [u8], index: u64, version: u64) {
    value[..8].copy_from_slice(&index.to_be_bytes());
    value[8..16].copy_from_slice(&version.to_be_bytes());
}

/// The big-endian number at `offset`. Bytes too short to hold one give a number that no record has.
#[inline]
pub fn word(bytes: &[u8], offset: usize) -> u64 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(u64::MAX, |word| u64::from_be_bytes(*word))
}

/// Byte strings of one length, made before the clock starts.
pub struct Packed {
    bytes: Vec<u8>,
    width: usize,
}

impl Packed {
    pub fn build<T>(
        width: usize,
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, &mut [u8]),
    ) -> Packed {
        let mut bytes = vec![0; width * items.len()];
        items.zip(bytes.chunks_exact_mut(width)).for_each(|(item, room)| write(item, room));
        Packed { bytes, width }
    }

    #[inline]
    pub fn iter(&self) -> ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.width)
    }

    /// Each string cut into a key and a value.
    #[inline]
    pub fn split(&self, key_len: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.iter().map(move |pair| pair.split_at(key_len))
    }
}

/// A digest of what was read and in which order, cheap enough for a timed loop.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    sum: u64,
    sum_of_sums: u64,
}

impl Tally {
    pub fn of(numbers: impl IntoIterator<Item = u64>) -> Tally {
        let mut tally = Tally::default();
        numbers.into_iter().for_each(|number| tally.add(number));
        tally
    }

    #[inline]
    pub fn add(&mut self, number: u64) {
        self.count += 1;
        self.sum = self.sum.wrapping_add(number);
        self.sum_of_sums = self.sum_of_sums.wrapping_add(self.sum);
    }

    /// Takes in a value's index and length.
    #[inline]
    pub fn see(&mut self, value: &[u8]) {
        self.add(word(value, 0) ^ ((value.len() as u64) << 48));
    }

    #[inline]
    pub fn must_be(self, expected: Tally) -> Result<()> {
        ensure!(self == expected, "wrong data: read {self:?}, expected {expected:?}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_keys_are_the_padded_index() {
        for index in (0..20_000).chain((0..20_000).map(|seed| scramble(seed) % 10u64.pow(16))) {
            assert_eq!(decimal_key(index), format!("{index:016}").as_bytes());
        }
    }

    #[test]
    fn random_keys_sort_as_their_indexes() {
        let records = Records { count: 5_000, shape: KeyShape::Random, value_len: 100 };
        assert!(records.keys(&Vec::from_iter(0..5_000)).iter().is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_tally_notices_a_lost_moved_or_short_value() {
        let records = Records { count: 3, shape: KeyShape::Decimal, value_len: 100 };
        let read = |indexes: &[u64], len: usize| {
            let mut tally = Tally::default();
            records.pairs(indexes.iter().copied()).split(16).for_each(|(_, value)| tally.see(&value[..len]));
            tally.must_be(records.tally(0..3)).is_ok()
        };
        assert!(read(&[0, 1, 2], 100));
        assert!(!read(&[1, 2], 100) && !read(&[0, 2, 1], 100) && !read(&[0, 1, 2], 99));
    }
}
