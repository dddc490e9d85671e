//! The runs of a sort, and when they are merged into longer ones.
//!
//! A merge holds a block of each run, so the memory limits how many it can take: its *fan-in*. Most sorts have fewer runs than
//! that, and write each record once. Only neighbours are merged, which keeps equal records in their order of arrival.

use std::ops::Range;

use super::batch::Batch;
use super::merge::merge;
use super::record::{Home, LongValue, Record, RecordOrder, Visit};
use super::spill::{BLOCK, Run, SpillFile, SpillSite};
use crate::error::Result;

const MIN_FAN_IN: u64 = 4;
const MAX_FAN_IN: u64 = 1024;

pub struct Runs {
    pub file: SpillFile,
    order: RecordOrder,
    /// Oldest first.
    runs: Vec<Run>,
    /// For each run, how many merges its records have been through.
    levels: Vec<u32>,
    fan_in: usize,
}

impl Runs {
    pub fn new(site: SpillSite, order: RecordOrder) -> Runs {
        let (file, fan_in) = (SpillFile::new(site), MIN_FAN_IN as usize);
        Runs { file, order, runs: Vec::new(), levels: Vec::new(), fan_in }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Lets a merge take about this many bytes.
    pub fn set_memory(&mut self, bytes: u64) {
        self.fan_in = (bytes / BLOCK as u64).clamp(MIN_FAN_IN, MAX_FAN_IN) as usize;
    }

    /// The bytes that the last merge takes.
    pub fn memory(&self) -> u64 {
        (self.runs.len().min(self.fan_in) * BLOCK) as u64
    }

    /// Makes a run of a batch, and empties the batch. A failure leaves both as they were.
    pub fn add(&mut self, batch: &mut Batch) -> Result<()> {
        let slots = batch.sort(self.order)?;
        let run = self.file.append(|file| {
            let spilled = batch
                .long_values()
                .iter()
                .map(|value| file.write_value(value))
                .collect::<Result<Vec<_>>>()?;
            file.write_run(&mut |_, write| {
                batch.for_each(&slots, &mut |record| match LongValue::of(record) {
                    Some(LongValue { home: Home::Batch { index }, .. }) => {
                        write(Record { payload: spilled[index].to_payload().as_flattened(), ..record })
                    }
                    _ => write(record),
                })
            })
        })?;
        self.runs.push(run);
        self.levels.push(0);
        *batch = Batch::default();
        Ok(())
    }

    /// Keeps the list short, by merging wherever one level has twice the fan-in. Merging sooner would often be wasted.
    pub fn thin_out(&mut self) -> Result<()> {
        let is_one_level = |levels: &[u32]| levels.first() == levels.last();
        while let Some(first) = self.levels.windows(2 * self.fan_in).position(is_one_level) {
            self.merge_into_one(first..first + self.fan_in, &mut |_| Ok(()))?;
        }
        Ok(())
    }

    /// The merges that leave few enough runs for the last one. Each takes all runs from the index given, which are the shortest.
    fn merges_before_last(&self) -> impl Iterator<Item = usize> + use<> {
        let (mut len, fan_in) = (self.runs.len(), self.fan_in);
        std::iter::from_fn(move || {
            (len > fan_in).then(|| {
                len = (len - fan_in + 1).max(fan_in);
                len - 1
            })
        })
    }

    /// The bytes of the records that [`prepare_last_merge`](Self::prepare_last_merge) will pass.
    pub fn size_to_prepare(&self) -> u64 {
        self.merges_before_last().flat_map(|first| &self.runs[first..]).map(|run| run.size).sum()
    }

    /// Tells `passed` the size of each record that it moves. On a full disk it leaves the runs to the last merge, however many.
    pub fn prepare_last_merge(&mut self, passed: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        for first in self.merges_before_last() {
            if !self.file.is_full() {
                let merged = self.merge_into_one(first..self.runs.len(), passed);
                self.file.unless_full(merged)?;
            }
        }
        Ok(())
    }

    /// Gives `visit` all records in order. There must be a run.
    pub fn last_merge(&self, visit: &mut Visit<'_>) -> Result<()> {
        debug_assert!(self.runs.len() <= self.fan_in || self.file.is_full());
        merge(&self.file, &self.runs, self.order, true, visit)
    }

    fn merge_into_one(
        &mut self,
        range: Range<usize>,
        passed: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let merged = self.file.append(|file| {
            file.write_run(&mut |file, write| {
                merge(file, &self.runs[range.clone()], self.order, false, &mut |record| {
                    write(record).and_then(|()| passed(record.size() as u64))
                })
            })
        })?;
        self.runs[range.clone()].iter().for_each(|&run| self.file.discard(run));
        self.runs[range.start] = merged;
        self.levels[range.start] += 1;
        self.runs.drain(range.start + 1..range.end);
        self.levels.drain(range.start + 1..range.end);
        Ok(())
    }
}
