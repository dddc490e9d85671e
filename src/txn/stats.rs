//! What a write transaction has changed so far, and a commit that records what it wrote and waited for.

use super::Writer;
use super::tally::Tally;
use crate::error::Result;
use crate::store::CommitRecord;

#[derive(Clone, Copy, Debug)]
pub struct Changed {
    pub tally: Tally,
    pub dirty_bytes: u64,
    pub flushed_pages: u64,
}

impl Writer {
    pub fn changed(&mut self) -> Changed {
        Changed {
            tally: self.own.tables.tally(),
            dirty_bytes: self.shared.guard.resources().budget.dirty_bytes(),
            flushed_pages: self.shared.space.get_mut().flushed_pages,
        }
    }

    /// Like [`commit`](Self::commit).
    pub fn commit_recorded(mut self) -> Result<CommitRecord> {
        let recorder = self.shared.guard.start_recording();
        self.begin_commit()?.wait_recorded(&recorder).map(|()| recorder.record())
    }
}
