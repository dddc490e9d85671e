//! Reporting the progress of a long job, in bytes of its source.

/// The bytes of work between two reports.
const REPORT_EVERY: u64 = 1 << 20;

/// How far a long job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub(crate) done: u64,
    pub(crate) total: u64,
}

impl Progress {
    /// The work done, in the unit of [`total`](Self::total).
    pub fn done(&self) -> u64 {
        self.done
    }

    /// All the work: bytes of the source, estimated where they are not known.
    pub fn total(&self) -> u64 {
        self.total
    }
}

/// Counts a job's work, and calls the user's callback now and then.
///
/// A job that reads pages counts their bytes, with [`pass`](Self::pass) or [`reach`](Self::reach). A job that sees only
/// entries announces its tables with [`expect_table`](Self::expect_table), and counts with
/// [`pass_entry`](Self::pass_entry).
pub struct Meter<'m> {
    report: &'m mut dyn FnMut(Progress),
    /// The bytes handled, and their number at the last report.
    handled: u64,
    reported: u64,
    total_bytes: u64,
    entries: u64,
    total_entries: u64,
}

impl<'m> Meter<'m> {
    /// A `total_bytes` of 0 means that the total is not known yet.
    pub fn new(total_bytes: u64, report: &'m mut dyn FnMut(Progress)) -> Meter<'m> {
        Meter { report, handled: 0, reported: 0, total_bytes, entries: 0, total_entries: 0 }
    }

    #[inline]
    pub fn pass(&mut self, bytes: u64) {
        self.reach(self.handled.saturating_add(bytes));
    }

    #[inline]
    pub fn reach(&mut self, done: u64) {
        self.handled = if self.total_bytes == 0 { done } else { done.min(self.total_bytes) };
        if self.is_report_due() {
            self.report(self.handled);
        }
    }

    /// Adds a table to the work ahead. The figures come from the file, and may be anything.
    pub fn expect_table(&mut self, entries: u64, bytes: u64) {
        self.total_entries = self.total_entries.saturating_add(entries);
        self.total_bytes = self.total_bytes.saturating_add(bytes);
    }

    /// Counts an entry. Each one stands for an equal share of the total, since the pages that it took are not known.
    #[inline]
    pub fn pass_entry(&mut self, key: &[u8], value: &[u8]) {
        self.entries += 1;
        self.handled += (key.len() + value.len()) as u64;
        if self.is_report_due() {
            let share = self.entries as f64 / self.total_entries.max(self.entries) as f64;
            self.report(((share * self.total_bytes as f64) as u64).min(self.total_bytes));
        }
    }

    /// The number of entries passed.
    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// Reports that all is done. A total that was never known is the bytes that were passed.
    pub fn finish(&mut self) {
        if self.total_bytes == 0 && self.entries == 0 {
            self.total_bytes = self.handled;
        }
        self.report(self.total_bytes);
    }

    #[inline]
    fn is_report_due(&self) -> bool {
        self.handled >= self.reported.saturating_add(REPORT_EVERY)
    }

    fn report(&mut self, done: u64) {
        self.reported = self.handled;
        (self.report)(Progress { done, total: self.total_bytes });
    }
}
