//! Beginning a write transaction: a repair that is still pending, the writer lock, and then the writer state.

use std::sync::Arc;
use std::time::Instant;

use super::connect::repair_if_pending;
use super::{InClosure, Writer, WriterCache};
use crate::error::Result;
use crate::store::{Wait, WriteGuard};

impl Writer {
    /// Returns `None` if the wait for the writer lock ran out.
    #[inline]
    pub fn begin(cache: &Arc<WriterCache>, wait: Wait) -> Result<Option<Writer>> {
        if let Wait::Forever = wait {
            InClosure::refuse_wait(&cache.connection)?;
        }
        repair_if_pending(&cache.connection)?;
        let Some(guard) = WriteGuard::take(&cache.connection, wait)? else { return Ok(None) };
        let state = cache.take_state(&guard)?;
        let room = guard.room_for_changes(&state.own.base);
        Ok(Some(Writer::new(cache.clone(), state, room, guard)))
    }
}

impl WriterCache {
    /// Comes before a connection closes. If it has deleted the last named snapshot, this removes the snapshot tree, which gives the
    /// file the format that it had before. Where a reader, another writer or a full disk is in the way, some later commit does that.
    pub fn drop_snapshot_tree(self: &Arc<Self>) -> Result<()> {
        let connection = &self.connection;
        if !connection.may_commit_unasked() || !connection.head()?.has_only_deleted_snapshots() {
            return Ok(());
        }
        connection.checkpoint(|_| true)?;
        match Writer::begin(self, Wait::Until(Instant::now()))?.map_or(Ok(()), Writer::drop_snapshot_tree) {
            Err(error) if error.is_out_of_room() && connection.check_writable().is_ok() => Ok(()),
            result => result,
        }
    }
}
