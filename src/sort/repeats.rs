//! Keeping one of several equal entries, as they come out of the sort.

use std::cmp::Ordering;

use super::batch::Batch;
use super::record::{Home, LongValue, Record, RecordOrder};
use super::spill::SpillFile;
use crate::error::{Error, ErrorKind, Result};

/// What a [`Loader`](crate::Loader) does with a key that it is given more than once, or that the table has already.
///
/// The table's entry counts as the first. In a [`Multi`](crate::Multi) table, only the same key with the same value
/// is a repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Repeats {
    /// The last value stays, as with [`put`](crate::TableMut::put).
    #[default]
    KeepLast,
    /// The first value stays, as with [`insert`](crate::TableMut::insert).
    KeepFirst,
    /// The load fails with [`ErrorKind::Repeated`], and the error names the key.
    Refuse,
}

/// Takes keys and values in strictly ascending order.
pub type Store<'s> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 's;

/// Holds each record back until a greater one shows that it has no more repeats.
pub struct RepeatFilter<'f, 's> {
    order: RecordOrder,
    repeats: Repeats,
    batch: &'f Batch,
    file: &'f SpillFile,
    store: &'f mut Store<'s>,
    /// The record that is held back, without its key. It is empty before the first.
    held: Vec<u8>,
    /// Its key, as the first record of that key spelled it. A custom order may deem other bytes equal (invariant 12).
    key: Vec<u8>,
}

impl<'f, 's> RepeatFilter<'f, 's> {
    pub fn new(
        order: RecordOrder,
        repeats: Repeats,
        batch: &'f Batch,
        file: &'f SpillFile,
        store: &'f mut Store<'s>,
    ) -> Self {
        RepeatFilter { order, repeats, batch, file, store, held: Vec::new(), key: Vec::new() }
    }

    pub fn push(&mut self, record: Record<'_>) -> Result<()> {
        let is_first = self.held.is_empty();
        let keys = if is_first { Ordering::Less } else { self.order.keys.compare(&self.key, record.key) };
        match keys.then_with(|| self.order.compare_duplicates(Record::at(&self.held), record)) {
            Ordering::Less => self.release()?,
            Ordering::Equal => match (self.repeats, record.is_backdated) {
                (Repeats::Refuse, _) => return Err(Error::from(ErrorKind::Repeated).for_key(record.key)),
                (Repeats::KeepLast, true) | (Repeats::KeepFirst, false) => {
                    self.consume(record);
                    return Ok(());
                }
                (Repeats::KeepLast, false) | (Repeats::KeepFirst, true) => {
                    self.consume(Record::at(&self.held));
                    self.held.clear();
                }
            },
            // The comparator contradicts itself.
            Ordering::Greater => return Err(Error::from(ErrorKind::OutOfOrder).for_key(record.key)),
        }
        if keys.is_lt() {
            record.key.clone_into(&mut self.key);
        }
        Record { key: &[], ..record }.append_to(&mut self.held);
        Ok(())
    }

    /// Stores the record that is held back, if any.
    pub fn release(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let record = Record::at(&self.held);
        match LongValue::of(record) {
            Some(LongValue { home: Home::Batch { index }, .. }) => {
                (self.store)(&self.key, &self.batch.long_values()[index])?
            }
            Some(LongValue { home: Home::File { offset, checksum }, len }) => {
                let value = self.file.read_value(offset, len, checksum)?;
                self.consume(record);
                (self.store)(&self.key, &value)?;
            }
            None => (self.store)(&self.key, record.payload)?,
        }
        self.held.clear();
        Ok(())
    }

    /// Tells the spill file that the record's value, if it is there, is no longer needed.
    fn consume(&self, record: Record<'_>) {
        if let Some(LongValue { home: Home::File { offset, .. }, len }) = LongValue::of(record) {
            self.file.consume(offset..offset + len);
        }
    }
}
