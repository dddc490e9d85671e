//! The public [`Compaction`], which compacts a database in place while it is in use.

use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use super::compactor::Compactor;
use crate::admin::Progress;
use crate::api::{Env, ReaderInfo};
use crate::error::{Error, Result};

/// How often [`Compaction::run`] looks whether a reader has gone.
const POLL: Duration = Duration::from_millis(10);

/// A compaction in place, which gives a database's free space back to the filesystem while readers and writers in
/// any process carry on.
///
/// It is a series of ordinary commits that change no entry. They repack sparse pages and move pages and overflow values
/// towards the start of the file, which is then cut. It needs no comparators and no second copy. It can be dropped,
/// or its process killed, at any point.
///
/// While the database has [named snapshots](crate::WriteTxn::create_snapshot), each step fails with
/// [`SnapshotInTheWay`](crate::ErrorKind::SnapshotInTheWay).
///
/// ```
/// # use mdbx_store::{TableDef, codec::Bytes};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # const EVENTS: TableDef<u32, Bytes> = TableDef::new("events");
/// # env.batch(|txn| (0..2000).try_for_each(|key| txn.table_mut(EVENTS)?.put(key, &[0; 500][..])))?;
/// env.batch(|txn| txn.table_mut(EVENTS)?.delete_range(..1900))?;
/// let before = env.info()?.file_size();
///
/// let mut compaction = env.compaction()?;
/// compaction.run(|_| {})?;
/// assert!(compaction.held_by().is_none() && env.info()?.file_size() < before / 4);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[must_use = "it does nothing until it is run or stepped"]
pub struct Compaction {
    compactor: Compactor,
    env: Env,
    is_cut_pending: bool,
}

impl Env {
    /// Prepares a [`Compaction`].
    pub fn compaction(&self) -> Result<Compaction> {
        self.with_session(|session| {
            session.connection.check_writable()?;
            Ok(Compaction {
                compactor: Compactor::new(session.connection.clone(), session.cache.clone()),
                env: self.clone(),
                is_cut_pending: false,
            })
        })
    }
}

impl Compaction {
    /// Also erases what was deleted or overwritten before the first step: from the WAL, from branches, and from the
    /// free pages that no reader sees. Until then nobody cuts the file, so its tail is erased before the filesystem gets
    /// it back. A filesystem that copies on write, and the device, may still have old blocks. Set it before the first step.
    ///
    /// Beside other writers, a step or two search one snapshot for what they made it miss. Those take no lock, but may
    /// read the whole database.
    pub fn scrub(mut self, scrub: bool) -> Compaction {
        self.compactor.settings.scrubs = scrub;
        self
    }

    /// Packs every leaf to about this percentage, from 50 to 100, even where that takes more pages. Another number fails
    /// the first step.
    ///
    /// By default leaves are packed only where that saves pages: to 90 where inserts have come in no order, so that
    /// the next ones split few leaves, and full elsewhere. Set it before the first step.
    pub fn fill(mut self, percent: u8) -> Compaction {
        self.compactor.settings.fill = Some(percent);
        self
    }

    /// How long to wait, in all, for readers whose snapshots hold the work up. The default is ten seconds.
    pub fn wait_for_readers(mut self, limit: Duration) -> Compaction {
        self.compactor.settings.reader_timeout = limit;
        self
    }

    /// About how many bytes a step rewrites, unless a single value is longer. The default is 2 MiB.
    pub fn step_size(mut self, bytes: usize) -> Compaction {
        self.compactor.settings.step_bytes = bytes as u64;
        self
    }

    /// Makes at most one commit, syncs it, and returns whether there is more to do.
    ///
    /// Like [`Env::write`] it waits for the writer lock. It never waits for a reader: while [`held_by`](Self::held_by)
    /// names one, pause between calls. After an error it can be called again.
    ///
    /// On a full disk it goes on within the file's free pages. If they are too few, the error is an
    /// [`Io`](crate::ErrorKind::Io) of the kind [`StorageFull`](std::io::ErrorKind::StorageFull).
    pub fn step(&mut self) -> Result<bool> {
        let mut step = || {
            let has_more = self.compactor.step()?;
            if !has_more {
                self.env.with_session(|session| {
                    session.cut_unmapped()?;
                    session
                        .connection
                        .resizer()
                        .is_cut_pending()
                        .map(|is_pending| self.is_cut_pending = is_pending)
                })?;
            }
            Ok(has_more)
        };
        step().map_err(|error: Error| error.at(self.env.data_path()))
    }

    /// Takes all the steps that are left, with a pause for other writers after each, and calls `report` after each.
    pub fn run(&mut self, mut report: impl FnMut(&Compaction)) -> Result<()> {
        loop {
            let start = Instant::now();
            let has_more = self.step()?;
            let pause =
                if self.compactor.readers().is_waiting() { POLL } else { (start.elapsed() / 8).min(POLL) };
            report(self);
            if !has_more {
                return Ok(());
            }
            thread::sleep(pause);
        }
    }

    /// How far it has come. The total is an estimate, and may rise.
    pub fn progress(&self) -> Progress {
        self.compactor.progress()
    }

    /// The oldest reader that it is waiting for. Once it has ended, the reader that it gave up on, if any: the file
    /// is then longer than it could be, and neither the pages of that snapshot nor its WAL are scrubbed.
    pub fn held_by(&self) -> Option<ReaderInfo> {
        self.compactor.readers().oldest().map(ReaderInfo::alive)
    }

    /// Whether it has ended, and the file still has its free pages at its end because it is mapped: by a transaction,
    /// or by another connection. That happens only on Windows. The last connection cuts them off as it closes, or if that one
    /// may not write, the next.
    pub fn is_cut_postponed(&self) -> bool {
        self.is_cut_pending
    }
}

impl fmt::Debug for Compaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compaction")
            .field("progress", &self.progress())
            .field("held_by", &self.held_by())
            .finish_non_exhaustive()
    }
}
