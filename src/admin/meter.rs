//! Reports the progress of a job that is measured in bytes.

use super::Progress;

const REPORT_EVERY: u64 = 1 << 20;

pub struct Meter<'m> {
    reported: Progress,
    done: u64,
    report: &'m mut dyn FnMut(Progress),
}

impl<'m> Meter<'m> {
    /// A `total` of 0 is unknown.
    pub fn new(total: u64, report: &'m mut dyn FnMut(Progress)) -> Meter<'m> {
        Meter { reported: Progress { done: 0, total }, done: 0, report }
    }

    #[inline]
    pub fn pass(&mut self, bytes: u64) {
        self.reach(self.done.saturating_add(bytes));
    }

    #[inline]
    pub fn reach(&mut self, done: u64) {
        self.done = if self.reported.total == 0 { done } else { done.min(self.reported.total) };
        if self.done >= self.reported.done.saturating_add(REPORT_EVERY) {
            self.reported.done = self.done;
            (self.report)(self.reported);
        }
    }

    pub fn finish(&mut self) {
        let total = self.reported.total.max(self.done);
        (self.report)(Progress { done: total, total });
    }
}
