//! What a write transaction has changed so far, and what its commit wrote and waited for.

use std::fmt;
use std::time::{Duration, Instant};

use super::WriteTxn;
use crate::error::Result;
use crate::store::{CommitRecord, Route};
use crate::txn::Changed;

impl WriteTxn<'_> {
    /// What the transaction has changed so far. For a nested one, that includes the changes of those around it.
    ///
    /// It takes a few instructions for each open table, so a loop may ask after every entry whether to commit.
    ///
    /// ```
    /// # use mdbx_store::{Env, TableDef};
    /// # let env = Env::temporary()?;
    /// # const SQUARES: TableDef<u64, u64> = TableDef::new("squares");
    /// let mut txn = env.write()?;
    /// for number in 0..10_000 {
    ///     txn.table_mut(SQUARES)?.put(number, number * number)?;
    ///     if txn.stats().dirty_bytes() >= 64 << 10 {
    ///         txn.commit()?;
    ///         txn = env.write()?;
    ///     }
    /// }
    /// txn.commit()?;
    /// assert!(env.counters()?.commits() > 1);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn stats(&mut self) -> TxnStats {
        TxnStats(self.writer().changed())
    }

    /// Like [`commit`](Self::commit), and tells what the commit wrote and waited for. A nested transaction's commit writes nothing
    /// and waits for nothing.
    pub fn commit_with_stats(mut self) -> Result<CommitStats> {
        let (start, txn) = (Instant::now(), self.stats());
        let record = match self.writer().depth() {
            0 => self.into_writer().commit_recorded()?,
            _ => self.commit().map(|()| CommitRecord::default())?,
        };
        Ok(CommitStats { txn, record, duration: start.elapsed() })
    }
}

/// What a write transaction has changed. See [`WriteTxn::stats`].
#[derive(Clone, Copy)]
pub struct TxnStats(Changed);

impl TxnStats {
    /// The memory that counts against the [write budget](crate::Options::write_budget): the changed pages that have not been written
    /// yet, and open tables beyond the first 64. It falls when pages are flushed.
    pub fn dirty_bytes(&self) -> u64 {
        self.0.dirty_bytes
    }

    /// The pages that were written ahead of the commit: to keep within the write budget, for a value of over 64 KiB, or by a
    /// [`Loader`](crate::Loader). Those of a nested transaction count even if it aborted.
    pub fn flushed_pages(&self) -> u64 {
        self.0.flushed_pages
    }

    /// The tables that were created, changed, renamed or removed.
    ///
    /// A transaction with over 128 tables open may close some to keep within its budget. One that it changes again then counts again.
    pub fn changed_tables(&self) -> u64 {
        self.0.tally.tables
    }

    /// How often an entry was stored or removed, so one that was put twice counts twice. Removing a range or a table counts each
    /// of its entries. What was refused, or undone by a nested transaction's abort, does not count. Returning to a named
    /// snapshot works on whole pages, and counts no entries.
    pub fn changed_entries(&self) -> u64 {
        self.0.tally.entries
    }
}

impl fmt::Debug for TxnStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TxnStats")
            .field("dirty_bytes", &self.dirty_bytes())
            .field("flushed_pages", &self.flushed_pages())
            .field("changed_tables", &self.changed_tables())
            .field("changed_entries", &self.changed_entries())
            .finish()
    }
}

/// What one commit wrote and waited for. See [`WriteTxn::commit_with_stats`].
#[derive(Clone, Copy)]
pub struct CommitStats {
    txn: TxnStats,
    record: CommitRecord,
    duration: Duration,
}

impl CommitStats {
    /// The commit's id, or `None` if the transaction was nested or changed nothing.
    pub fn id(&self) -> Option<u64> {
        self.record.made.map(|(id, _)| id.0)
    }

    /// What the transaction had changed when the commit began.
    pub fn txn(&self) -> TxnStats {
        self.txn
    }

    /// Whether the commit was logged, and so wrote a record to the WAL. Any other that has an id was paged: it wrote its pages
    /// to the data file, and then a meta page.
    pub fn is_logged(&self) -> bool {
        matches!(self.record.made, Some((_, Route::Logged)))
    }

    /// The pages that the commit stored, in the data file or the write cache. Those that were [flushed](TxnStats::flushed_pages)
    /// before are not among them, nor are meta pages and those of the WAL.
    pub fn pages(&self) -> u64 {
        self.record.pages
    }

    /// The bytes of the commit's record in the WAL, with any padding, or 0 if it was not logged.
    pub fn wal_bytes(&self) -> u64 {
        self.record.wal_bytes
    }

    /// How long the transaction waited for the writer lock before it began.
    pub fn lock_wait(&self) -> Duration {
        self.record.lock_wait
    }

    /// How long the commit waited for earlier commits' pages to reach the data file: it made a checkpoint or wrote the cache back,
    /// waited for another's, or paused to let one catch up. A synced paged commit always spends some microseconds here, on a lock.
    pub fn checkpoint_wait(&self) -> Duration {
        self.record.checkpoint_wait
    }

    /// How long the commit waited for the sync that made it, or a commit before it, durable.
    pub fn sync_wait(&self) -> Duration {
        self.record.sync_wait
    }

    /// How long the commit took in all. That includes the waits for a checkpoint and a sync, and not that for the writer lock.
    pub fn duration(&self) -> Duration {
        self.duration
    }
}

impl fmt::Debug for CommitStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommitStats")
            .field("id", &self.id())
            .field("txn", &self.txn)
            .field("is_logged", &self.is_logged())
            .field("pages", &self.pages())
            .field("wal_bytes", &self.wal_bytes())
            .field("lock_wait", &self.lock_wait())
            .field("checkpoint_wait", &self.checkpoint_wait())
            .field("sync_wait", &self.sync_wait())
            .field("duration", &self.duration)
            .finish()
    }
}
