//! Turns the pairs that have been transferred into reports of progress.

use crate::admin::Progress;

const REPORT_EVERY: usize = 1 << 20;

pub(crate) struct Gauge<'a> {
    report: &'a mut dyn FnMut(Progress),
    total_entries: u64,
    total_bytes: u64,
    entries: u64,
    unreported_bytes: usize,
}

impl<'a> Gauge<'a> {
    pub fn new(report: &'a mut dyn FnMut(Progress)) -> Gauge<'a> {
        Gauge { report, total_entries: 0, total_bytes: 0, entries: 0, unreported_bytes: 0 }
    }

    /// Adds a table to the work ahead. The figures come from the file, and may be anything.
    pub fn expect(&mut self, entries: u64, bytes: u64) {
        self.total_entries = self.total_entries.saturating_add(entries);
        self.total_bytes = self.total_bytes.saturating_add(bytes);
    }

    pub fn pass(&mut self, key: &[u8], value: &[u8]) {
        self.entries += 1;
        self.unreported_bytes += key.len() + value.len();
        if self.unreported_bytes >= REPORT_EVERY {
            self.unreported_bytes = 0;
            let share = self.entries as f64 / self.total_entries.max(self.entries) as f64;
            let done = ((share * self.total_bytes as f64) as u64).min(self.total_bytes);
            (self.report)(Progress { done, total: self.total_bytes });
        }
    }

    /// Gives the number of pairs.
    pub fn finish(self) -> u64 {
        (self.report)(Progress { done: self.total_bytes, total: self.total_bytes });
        self.entries
    }
}
