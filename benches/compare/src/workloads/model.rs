//! Random reads and writes of single records, and what the store must hold after them.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};

use crate::engines::{Commit, Direction, Getter, Store};
use crate::records::{Dice, Records, Tally, decimal_key, stamp, word};

/// The version of each record of a dataset with decimal keys.
pub struct Model {
    pub records: Records,
    versions: Vec<AtomicU32>,
}

impl Model {
    pub fn new(records: Records) -> Model {
        Model { records, versions: (0..records.count).map(|_| AtomicU32::new(0)).collect() }
    }

    /// Returns the versions of the records that belong to the writer numbered `number` among `writers`.
    pub fn share(&self, number: u64, writers: u64) -> Vec<u32> {
        self.owned_by(number, writers).map(|version| version.load(Ordering::Relaxed)).collect()
    }

    /// Builds a model for another process, which knows only the `versions` that [`Model::share`] returned.
    pub fn from_share(records: Records, number: u64, writers: u64, versions: &[u32]) -> Model {
        let model = Model::new(records);
        for (own, version) in model.owned_by(number, writers).zip(versions) {
            own.store(*version, Ordering::Relaxed);
        }
        model
    }

    fn owned_by(&self, number: u64, writers: u64) -> impl Iterator<Item = &AtomicU32> {
        self.versions.iter().skip(number as usize).step_by(writers as usize)
    }

    /// The writer numbered `number` among `writers`. No two of them touch the same record.
    pub fn writer(&self, number: u64, writers: u64, seed: u64) -> Writer<'_> {
        Writer { model: self, number, writers, dice: Dice::new(seed), value: self.records.filler() }
    }

    #[inline]
    pub fn read_one(&self, getter: &mut impl Getter, dice: &mut Dice) -> Result<()> {
        let index = dice.below(self.records.count);
        let mut tally = Tally::default();
        getter.get(&decimal_key(index), |value| tally.see(value))?;
        tally.must_be(self.records.tally([index]))
    }

    /// Compares every byte of every record.
    pub fn verify(&self, store: &impl Store) -> Result<()> {
        let mut expected = self.records.filler();
        let (mut index, mut wrong) = (0, 0u64);
        store.scan(Direction::Forwards, usize::MAX, |key, value| {
            let version = self.versions.get(index as usize).map_or(0, |v| v.load(Ordering::Relaxed));
            stamp(&mut expected, index, version.into());
            wrong += u64::from(key != decimal_key(index) || value != expected);
            index += 1;
        })?;
        let count = self.records.count;
        ensure!(
            index == count && wrong == 0,
            "wrong data: {index} records for {count}, of which {wrong} differ"
        );
        Ok(())
    }
}

pub struct Writer<'m> {
    model: &'m Model,
    number: u64,
    writers: u64,
    dice: Dice,
    value: Vec<u8>,
}

impl Writer<'_> {
    pub fn value_len(&self) -> usize {
        self.model.records.value_len
    }

    /// Picks a record and raises its version in the model.
    #[inline]
    fn pick(&mut self) -> (u64, u64) {
        let index = self.dice.below(self.model.records.count / self.writers) * self.writers + self.number;
        (index, u64::from(self.model.versions[index as usize].fetch_add(1, Ordering::Relaxed)) + 1)
    }

    /// Enters in the model the first `puts` overwrites, which a writer with the same seed made in another process.
    pub fn replay(mut self, puts: u64) {
        for _ in 0..puts {
            self.pick();
        }
    }

    #[inline]
    pub fn overwrite(&mut self, store: &impl Store, commit: Commit) -> Result<()> {
        let (index, version) = self.pick();
        stamp(&mut self.value, index, version);
        store.put(commit, &decimal_key(index), &self.value)
    }

    /// Replaces `pairs` with so many keys, each followed by its next value. The caller stores them in order.
    pub fn pick_pairs(&mut self, count: u64, pairs: &mut Vec<u8>) {
        pairs.clear();
        for _ in 0..count {
            let (index, version) = self.pick();
            stamp(&mut self.value, index, version);
            pairs.extend_from_slice(&decimal_key(index));
            pairs.extend_from_slice(&self.value);
        }
    }

    /// The new version comes from the stored one, so a stale read shows in [`Model::verify`].
    #[inline]
    pub fn update(&mut self, store: &impl Store, commit: Commit) -> Result<()> {
        let (index, _) = self.pick();
        let raise = |value: &mut [u8]| stamp(value, word(value, 0), word(value, 8).wrapping_add(1));
        store.update(commit, &decimal_key(index), &mut self.value, raise)
    }
}
