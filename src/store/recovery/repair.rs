//! What the first connection that may write does with the head that recovery chose.

use std::sync::Arc;

use super::{Replay, refuse_damaged_commit, visit_born_after};
use crate::error::Result;
use crate::lock::Checkpoint;
use crate::os;
use crate::page::Meta;
use crate::space::Inline;
use crate::store::syncer::{SyncKind, Syncer};
use crate::store::{Connection, meta_pages};

/// Makes the head durable without a WAL, and replaces every other meta page so that no rejected commit can come back.
///
/// The caller holds the opening lock. Whoever dies or fails in a repair leaves what the next can start again from.
pub struct Repair<'c> {
    connection: &'c Arc<Connection>,
    head: Meta,
}

impl<'c> Repair<'c> {
    pub fn begin(connection: &'c Arc<Connection>) -> Result<Repair<'c>> {
        connection.check_writable().and_then(|()| refuse_damaged_commit(connection))?;
        let head = connection.published_head()?;
        connection.table().recovery().begin_repair();
        // A failed sync marks pages clean without writing them, so all that came after the last good one are written again.
        // Older ones are left alone, since a second crash could tear a page of an acknowledged commit.
        let (size, mut copy) = (connection.page_size(), Vec::new());
        visit_born_after(connection, &head, connection.checkpoint_id(), &mut |link, bytes| {
            bytes.clone_into(&mut copy);
            copy.resize(size.span(size.pages_for(bytes.len() as u64)) as usize, 0);
            Ok(connection.file().write(size.offset(link.page()), &copy)?)
        })?;
        Ok(Repair { connection, head })
    }

    /// Runs `repair` under the opening lock, for a connection that had no room to do so while it opened. It does nothing if
    /// another has repaired the database since.
    pub fn late(connection: &Connection, repair: impl FnOnce() -> Result<()>) -> Result<()> {
        connection.check_writable().and_then(|()| connection.refuse_stale())?;
        connection.locks.with_opening_lock(|| if connection.is_repaired() { Ok(()) } else { repair() })
    }

    /// The replay into the file that must come before [`finish`](Self::finish), if one is pending.
    pub fn replay(&self) -> Result<Option<Replay>> {
        let Some(replay) = Replay::pending(self.connection)? else { return Ok(None) };
        // A replay reuses the pages and the records that only older commits need. So the commit that it starts from must be
        // on disk first, and after a kill it may not be.
        let (syncer, state) = (Syncer::for_repair(self.connection), self.connection.table().sync_state());
        syncer.sync_pages()?;
        state.set_checkpoint(Checkpoint { id: self.head.id.0, ..state.checkpoint() });
        syncer.write_synced_meta(&mut self.head.clone(), SyncKind::AfterPages)?;
        Ok(Some(replay.into_file()))
    }

    /// `replayed` is the result of the replay, if there was one.
    pub fn finish(self, replayed: Option<Meta>) -> Result<()> {
        let (connection, mut head) = (&**self.connection, replayed.unwrap_or(self.head));
        let (syncer, state, recovery) =
            (Syncer::for_repair(connection), connection.table().sync_state(), connection.table().recovery());
        if recovery.outcome().ids_may_repeat {
            head.lineage = os::random_id() as u64;
        }
        Inline::release_wal(&mut head)?;
        syncer.sync_pages()?;
        // A meta page is about to call these pages synced, so no later repair may replay over them or risk tearing them.
        connection.table().write_back().reset(head.id.0);
        connection.publish(&head);
        state.set_checkpoint(Checkpoint { id: head.id.0, ..state.checkpoint() });
        syncer.mark_clean(&mut head, || {
            connection.or_poison_unless_full(meta_pages::blank_unsynced(connection.file()))
        })?;
        if recovery.forget_failure() {
            // Or a power loss could bring the failure back, and have pages rewritten that were acknowledged since.
            connection.locks.sync_table()?;
        }
        recovery.finish_repair();
        Ok(())
    }
}
