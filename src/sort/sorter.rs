//! The two halves of a sort: taking entries within a share of the write budget, and giving them back in order.

use std::sync::Arc;

use super::batch::{Batch, Slot};
use super::record::{LongValue, MAX_PART, Record, RecordOrder};
use super::repeats::{RepeatFilter, Repeats, Store};
use super::runs::Runs;
use super::spill::SpillSite;
use crate::error::Result;
use crate::tree::{SortShare, WriteResources};

/// A call that fails or panics adds nothing, and loses nothing that was added before.
pub struct Sorter {
    order: RecordOrder,
    batch: Batch,
    runs: Runs,
    share: SortShare,
    /// The batch may take this much before the share is looked at again.
    allowed: u64,
    len: u64,
    /// The bytes of all records, and of the long values.
    size: u64,
}

impl Sorter {
    pub fn new(order: RecordOrder, resources: Arc<WriteResources>, site: SpillSite) -> Sorter {
        let (runs, share) = (Runs::new(site, order), SortShare::new(resources));
        Sorter { order, batch: Batch::default(), runs, share, allowed: 0, len: 0, size: 0 }
    }

    /// The number of entries that were added.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// About the bytes of the entries that were added.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds an entry whose key, and duplicate, a table would accept. One that `is_backdated` counts as older than the others.
    pub fn push(&mut self, key: &[u8], value: &[u8], is_backdated: bool) -> Result<()> {
        let is_long = value.len() > MAX_PART;
        let payload = if is_long { &[0; LongValue::PAYLOAD] } else { value };
        let mut record = Record { key, payload, is_backdated, is_long };
        if self.batch.memory_with(record.size()) > self.allowed {
            self.make_room(record.size())?;
        }
        let place;
        if is_long {
            place = self.keep_long(value, record.size())?.to_payload();
            record.payload = place.as_flattened();
        }
        self.batch.push(record)?;
        self.len += 1;
        self.size += size_with_value(record);
        Ok(())
    }

    /// Lets the batch grow by an eighth, or spills it if it has used up its share.
    #[cold]
    fn make_room(&mut self, record_size: usize) -> Result<()> {
        let needed = self.batch.memory_with(record_size);
        let share = self.share.bytes(self.batch.memory(), needed);
        self.runs.set_memory(share.for_merge);
        self.allow(needed, share.for_batch);
        if needed > share.for_batch && !self.batch.is_empty() {
            self.runs.add(&mut self.batch)?;
            self.share.claim(self.allowed);
            self.runs.thin_out()?;
        }
        Ok(())
    }

    /// Claims an eighth more than is `needed`, as far as the share goes.
    fn allow(&mut self, needed: u64, share: u64) {
        self.allowed = share.min(needed + needed / 8);
        self.share.claim(self.allowed.max(self.batch.memory()));
    }

    /// Puts a long value in the batch if the share has room for it and its record, and in the spill file if not.
    fn keep_long(&mut self, value: &[u8], record_size: usize) -> Result<LongValue> {
        let needed = self.batch.memory_with(record_size) + value.len() as u64;
        if needed > self.allowed {
            let share = self.share.bytes(self.batch.memory(), needed).for_batch;
            if needed > share {
                return self.runs.file.append(|file| file.write_value(value));
            }
            self.allow(needed, share);
        }
        self.batch.hold(value)
    }

    /// From here on the sort can do without writes: if the spill file cannot take the last batch, that stays in memory.
    pub fn finish(mut self) -> Result<Sorted> {
        if !self.runs.is_empty() && !self.batch.is_empty() && !self.runs.file.is_full() {
            let added = self.runs.add(&mut self.batch);
            self.runs.file.unless_full(added)?;
        }
        Ok(Sorted { slots: self.batch.sort(self.order)?, sorter: self })
    }
}

/// The entries are all in the batch, or all in runs. Only a full disk leaves some in each.
pub struct Sorted {
    sorter: Sorter,
    slots: Vec<Slot>,
}

impl Sorted {
    /// The bytes of memory that it holds while it is drained.
    pub fn memory(&self) -> u64 {
        self.sorter.batch.memory() + self.sorter.runs.memory()
    }

    /// The sum of what [`drain`](Self::drain) will tell `passed`.
    pub fn work(&self) -> u64 {
        self.sorter.size + self.sorter.runs.size_to_prepare()
    }

    /// Gives `store` the entries that `repeats` keeps, and tells `passed` the bytes of each record that it handles.
    pub fn drain(
        self,
        repeats: Repeats,
        passed: &mut dyn FnMut(u64) -> Result<()>,
        store: &mut Store<'_>,
    ) -> Result<()> {
        let Sorter { order, batch, mut runs, share: _share, .. } = self.sorter;
        runs.prepare_last_merge(passed)?;
        let mut filter = RepeatFilter::new(order, repeats, &batch, &runs.file, store);
        let mut visit = |record: Record<'_>| {
            filter.push(record)?;
            passed(size_with_value(record))
        };
        let mut slots = &self.slots[..];
        if !runs.is_empty() {
            runs.last_merge(&mut |record| {
                // The batch is newer than the runs, so among equal records its own come last.
                while let [first, rest @ ..] = slots
                    && order.compare(batch.record(first), record).is_lt()
                {
                    visit(batch.record(first))?;
                    slots = rest;
                }
                visit(record)
            })?;
        }
        batch.for_each(slots, &mut visit)?;
        filter.release()
    }
}

#[inline]
fn size_with_value(record: Record<'_>) -> u64 {
    record.size() as u64 + LongValue::of(record).map_or(0, |long| long.len)
}
