//! Who uses a database, and how much work they have done.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Env, Options};
use crate::error::Result;
use crate::page::PageSize;
use crate::store::{Config, Counts, Holder, LongWait, Peer};

impl Env {
    /// Who holds up other writers, in any process. That is the holder of the writer lock, unless it is waiting for another's
    /// sync. Without a writer, it is whoever has been syncing or opening the database for over two seconds.
    pub fn writer(&self) -> Result<Option<WriterInfo>> {
        self.with_session(|session| Ok(session.connection.activity().holder()?.map(WriterInfo)))
    }

    /// Everyone who has the database open, this environment included. No more than 512 are listed.
    pub fn openers(&self) -> Result<Vec<OpenerInfo>> {
        self.with_session(|session| {
            Ok(session.connection.activity().peers()?.into_iter().map(OpenerInfo).collect())
        })
    }

    /// The work of all processes so far.
    ///
    /// ```
    /// # use mdbx_store::TableDef;
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const SCORES: TableDef<u64, u64> = TableDef::new("scores");
    /// let before = env.counters()?;
    /// env.batch(|txn| txn.table_mut(SCORES)?.put(7, 100))?;
    /// assert_eq!(env.counters()?.commits() - before.commits(), 1);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn counters(&self) -> Result<Counters> {
        self.with_session(|session| {
            Ok(Counters(session.connection.activity().counts(), session.connection.page_size()))
        })
    }
}

impl Options {
    /// Calls `report` with the holder of the writer lock when a thread has waited for it this long. It runs on that
    /// thread, once for each wait, which then goes on from the end of the queue.
    ///
    /// If a writer has waited this long for another's sync, `report` gets that one, and runs on a thread of its own. If opening
    /// has waited this long for another who is opening, recovering or replacing the database, it gets that one.
    pub fn on_long_wait(
        self,
        after: Duration,
        report: impl Fn(WriterInfo) + Send + Sync + 'static,
    ) -> Options {
        let long_wait = LongWait(after, Arc::new(move |holder| report(WriterInfo(holder))));
        Options(Config { long_wait: Some(long_wait), ..self.0 })
    }
}

/// Whoever holds up other writers. See [`Env::writer`].
#[derive(Clone, Copy)]
pub struct WriterInfo(Holder);

impl WriterInfo {
    /// Its process, as numbered in that process's own namespace.
    pub fn pid(&self) -> u32 {
        self.0.pid
    }

    /// How long it has held the lock, to within a second, by the system's clock.
    pub fn age(&self) -> Duration {
        Duration::from_secs(self.0.seconds)
    }

    /// Whether its process is still running. If not, the next writer takes the lock over.
    pub fn is_alive(&self) -> bool {
        self.0.is_alive
    }
}

impl fmt::Debug for WriterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriterInfo")
            .field("pid", &self.pid())
            .field("age", &self.age())
            .field("is_alive", &self.is_alive())
            .finish()
    }
}

/// One open of the database, in this process or another.
#[derive(Clone, Copy)]
pub struct OpenerInfo(Peer);

impl OpenerInfo {
    /// Its process, as numbered in that process's own namespace.
    pub fn pid(&self) -> u32 {
        self.0.pid
    }

    /// See [`Options::read_only`].
    pub fn is_read_only(&self) -> bool {
        self.0.is_read_only
    }

    /// Whether it is the environment that was asked.
    pub fn is_this_env(&self) -> bool {
        self.0.is_this
    }
}

impl fmt::Debug for OpenerInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenerInfo")
            .field("pid", &self.pid())
            .field("is_read_only", &self.is_read_only())
            .field("is_this_env", &self.is_this_env())
            .finish()
    }
}

/// Totals over all processes. They start at 0 when a database that nobody has open is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counters(Counts, PageSize);

impl Counters {
    /// The commits that took an id.
    pub fn commits(&self) -> u64 {
        self.0.commits
    }

    /// The pages that transactions wrote, whether or not they committed.
    pub fn pages_written(&self) -> u64 {
        self.1.pages_for(self.0.page_bytes)
    }

    /// The bytes of those pages, and of the WAL's records.
    pub fn bytes_written(&self) -> u64 {
        self.0.page_bytes.saturating_add(self.0.record_bytes)
    }

    /// The waits for the disk: syncs of the file, and synced writes of a WAL record or a meta page.
    pub fn syncs(&self) -> u64 {
        self.0.syncs
    }

    /// The time that those took.
    pub fn sync_time(&self) -> Duration {
        self.0.sync_time
    }

    /// The time that threads have spent waiting for the writer lock. A wait counts when it ends.
    pub fn lock_wait_time(&self) -> Duration {
        self.0.lock_wait_time
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters")
            .field("commits", &self.commits())
            .field("pages_written", &self.pages_written())
            .field("bytes_written", &self.bytes_written())
            .field("syncs", &self.syncs())
            .field("sync_time", &self.sync_time())
            .field("lock_wait_time", &self.lock_wait_time())
            .finish()
    }
}
