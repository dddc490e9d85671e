//! Leaving the file cleanly closed: without a WAL, with the head in both synced meta pages, and no longer than its pages.

use std::cmp::Ordering;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::meta_pages::{self, MetaPages};
use super::syncer::{SyncKind, Syncer};
use super::{Connection, abandoned};
use crate::error::{ErrorKind, Result};
use crate::lock::Wait;
use crate::page::CommitId;
use crate::space::Inline;

/// How long to wait for a lock that closing can do without. Its holder may only be another connection that is closing.
const PATIENCE: Duration = Duration::from_millis(100);

/// Leaves the file cleanly closed.
///
/// The WAL stays if another connection is writing to it, since that one will close later.
pub fn close(connection: &Connection) -> Result<()> {
    if connection.mode.is_read_only() {
        return Ok(());
    }
    connection.check_writable()?;
    if !connection.is_repaired() {
        // There was no room for the repair, so the file stays as it was found.
        return Ok(());
    }
    if connection.writing.has_committed.load(Relaxed) {
        return Closer { connection, wait: Wait::Forever }.run();
    }
    // This connection has nothing to lose. Whoever keeps the sync lock may be stopped, and will close later.
    match Closer::impatient(connection).run() {
        Err(error) if matches!(error.kind(), ErrorKind::Busy(_)) => Ok(()),
        result => result,
    }
}

/// Does nothing if anyone else has the file mapped or is writing.
pub fn cut_unmapped(connection: &Connection) -> Result<()> {
    if connection.is_repaired() && connection.resizer().is_cut_pending()? {
        connection.check_writable()?;
        connection.map.forget();
        Closer::impatient(connection)
            .with_writer_lock(Duration::ZERO, || connection.resizer().cut_fully())?;
    }
    Ok(())
}

struct Closer<'c> {
    connection: &'c Connection,
    /// For the sync lock.
    wait: Wait,
}

impl<'c> Closer<'c> {
    fn impatient(connection: &'c Connection) -> Closer<'c> {
        Closer { connection, wait: Wait::Until(Instant::now() + PATIENCE) }
    }

    fn run(&self) -> Result<()> {
        let (table, mut must_release) = (self.connection.table(), self.stop_logging()?);
        loop {
            if must_release {
                self.with_writer_lock(PATIENCE, || self.release_wal())?;
            } else if abandoned::is_commit_under_way(table) {
                self.with_writer_lock(Duration::ZERO, || Ok(()))?;
            }
            if table.sync_state().marked_clean() != Some(table.head().version().id()) {
                self.mark_clean()?;
            }
            // The last connection that was logging may have closed meanwhile, and waited in vain for the writer lock while
            // this one held it.
            must_release = self.with_writer_lock(Duration::ZERO, || self.connection.resizer().cut_fully())?
                && self.stop_logging()?;
            if !must_release {
                return Ok(());
            }
        }
    }

    /// Returns whether a meta page names a WAL, or a snapshot tree that has gone, and no other connection is writing to a WAL.
    fn stop_logging(&self) -> Result<bool> {
        let connection = self.connection;
        connection.wal.set_logging(false);
        Ok(!connection.locks.stop_logging()?
            && MetaPages::have_needless_features(connection.file(), &connection.head()?)?)
    }

    /// Publishes the head again with the WAL's pages free, and blanks the unsynced meta pages, which may name the WAL or a
    /// snapshot tree. The caller holds the writer lock, and marks the file clean next.
    fn release_wal(&self) -> Result<()> {
        let connection = self.connection;
        connection.wal.put_off();
        connection.await_publication(CommitId(connection.tip_version().id()), self.wait)?;
        Syncer::lock_for_writer(connection, self.wait)?.with_pinned_head(|syncer, head| {
            // From here on no replay needs the WAL, whichever meta pages a crash leaves.
            if connection.checkpoint_id() < head.id {
                syncer.write_back(head)?;
                syncer.sync_pages()?;
                syncer.write_synced_meta(head, SyncKind::AfterPages)?;
            }
            connection.table().sync_state().mark_clean(None);
            let wal = head.wal;
            Inline::release_wal(head)?;
            connection.table().group_commit().pending().clear();
            connection.publish(head);
            connection.or_poison_unless_full(meta_pages::blank_unsynced(connection.file()))?;
            connection.drop_cache_if_unused();
            wal.inspect(|wal| connection.resizer().punch(wal.bytes(connection.page_size())));
            Ok(())
        })
    }

    fn mark_clean(&self) -> Result<()> {
        Syncer::lock(self.connection, self.wait)?.with_pinned_head(|syncer, head| {
            match self.connection.checkpoint_id().cmp(&head.id) {
                Ordering::Less => syncer.write_back(head).and_then(|()| syncer.sync_pages())?,
                Ordering::Equal => {}
                // Another connection is about to publish a newer commit, and will close after it.
                Ordering::Greater => return Ok(()),
            }
            syncer.mark_clean(head, || Ok(()))
        })
    }

    fn with_writer_lock(&self, patience: Duration, work: impl FnOnce() -> Result<()>) -> Result<bool> {
        abandoned::with_writer_lock(self.connection, patience, self.wait, work)
    }
}
