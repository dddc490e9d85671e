//! Leaving the file cleanly closed.

use std::cmp::Ordering;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Store;
use super::slots::DURABLE;
use crate::error::{ErrorKind, Result};
use crate::lock::{Flag, Wait, Word};

/// How long to wait for a lock that closing can do without. Its holder may only be another who is closing.
const PATIENCE: Duration = Duration::from_millis(100);

impl Store {
    /// Leaves the head in both synced meta pages, as synced through itself, and the file no longer than its pages. The WAL
    /// goes unless another connection is writing to it, who will close later.
    pub fn close(&self) -> Result<()> {
        if self.config.read_only {
            return Ok(());
        }
        self.check_writable()?;
        if !self.is_repaired() {
            // There was no room for the repair, so the file stays as it was found.
            return Ok(());
        }
        if self.has_committed.load(Relaxed) {
            return self.tidy_up(Wait::Forever);
        }
        // This connection has nothing to lose. Whoever keeps the sync lock may be stopped, and will close later.
        match self.tidy_up(Wait::Until(Instant::now() + PATIENCE)) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy(_)) => Ok(()),
            result => result,
        }
    }

    /// Gives up this connection's map and makes a cut that is owed, unless anyone else has the file mapped or is writing.
    pub fn cut_unmapped(&self) -> Result<()> {
        if self.is_repaired() && self.is_cut_owed()? {
            self.check_writable()?;
            self.forget_map();
            self.when_no_writer(Duration::ZERO, Wait::Until(Instant::now() + PATIENCE), || {
                self.trim_fully()
            })?;
        }
        Ok(())
    }

    /// `wait` is for the sync lock.
    fn tidy_up(&self, wait: Wait) -> Result<()> {
        let (board, mut must_release) = (self.board(), self.leave_log()?);
        loop {
            if must_release {
                self.when_no_writer(PATIENCE, wait, || self.release_wal(wait))?;
            } else if board.is(Flag::Committing) {
                self.when_no_writer(Duration::ZERO, wait, || Ok(()))?;
            }
            if board.get(Word::Sealed) != board.head().id() + 1 {
                self.seal(wait)?;
            }
            // The last logger may have closed meanwhile, and waited in vain for the lock that this connection held.
            must_release =
                self.when_no_writer(Duration::ZERO, wait, || self.trim_fully())? && self.leave_log()?;
            if !must_release {
                return Ok(());
            }
        }
    }

    fn seal(&self, wait: Wait) -> Result<()> {
        let board = self.board();
        self.with_pinned_head(wait, |head| {
            match board.durable().id.cmp(&head.id.0) {
                Ordering::Less => self.sync_pages()?,
                Ordering::Equal => {}
                // Another connection is about to publish a newer commit, and will close after it.
                Ordering::Greater => return Ok(()),
            }
            DURABLE.iter().try_for_each(|_| self.write_durable(head, true))?;
            board.set(Word::Sealed, head.id.0 + 1);
            Ok(())
        })
    }

    /// Finishes an abandoned commit and runs `work` under the writer lock. Gives `false` if that stays taken.
    fn when_no_writer(
        &self,
        patience: Duration,
        wait: Wait,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        if !self.lock_writer(Wait::Until(Instant::now() + patience))? {
            return Ok(false);
        }
        let result = self.finish_abandoned_commit(wait).and_then(|()| work());
        self.locks.unlock_writer();
        result.map(|()| true)
    }
}
