//! The two halves of a sort: taking entries within a share of the write budget, and giving them back in order.

use std::sync::Arc;

use super::batch::{Batch, Slot};
use super::record::{MAX_PART, Record, RecordOrder};
use super::repeats::{RepeatFilter, Repeats, Store};
use super::runs::Runs;
use super::spill::{LongValue, SpillSite};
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

    /// Whether the spill file has been created.
    pub fn has_spilled(&self) -> bool {
        self.runs.file.exists()
    }

    /// Adds an entry whose key, and duplicate, a table would accept. One that `is_backdated` counts as older than the others.
    pub fn push(&mut self, key: &[u8], value: &[u8], is_backdated: bool) -> Result<()> {
        // A long value waits in the file, so that no merge has to move it, or hold more than one.
        let place = (value.len() > MAX_PART).then(|| self.runs.file.write_value(value)).transpose()?;
        let place = place.map(LongValue::to_payload);
        let payload = place.as_ref().map_or(value, |place| place.as_flattened());
        let record = Record { key, payload, is_backdated, is_long: place.is_some() };
        if self.batch.memory_with(record.size()) > self.allowed {
            self.make_room(record.size())?;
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
        let share = self.share.bytes(self.batch.memory());
        self.allowed = share.min(needed + needed / 8);
        self.runs.set_memory(share);
        if needed > share && !self.batch.is_empty() {
            self.runs.add(&mut self.batch)?;
            self.runs.thin_out()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if !self.runs.is_empty() && !self.batch.is_empty() {
            self.runs.add(&mut self.batch)?;
        }
        Ok(Sorted { slots: self.batch.sort(self.order)?, sorter: self })
    }
}

/// The entries are all in the batch, or all in runs.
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
        let mut filter = RepeatFilter::new(order, repeats, &runs.file, store);
        let mut visit = |record: Record<'_>| {
            filter.push(record)?;
            passed(size_with_value(record))
        };
        if runs.is_empty() { batch.for_each(&self.slots, &mut visit) } else { runs.last_merge(&mut visit) }?;
        filter.release()
    }
}

#[inline]
fn size_with_value(record: Record<'_>) -> u64 {
    record.size() as u64 + LongValue::of(record).map_or(0, |long| long.len)
}
