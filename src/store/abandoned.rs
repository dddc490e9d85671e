//! Finishing the commit of a writer that died in the middle of it (invariant 6).

use std::time::{Duration, Instant};

use super::meta_pages::{MetaPages, UNSYNCED};
use super::syncer::Syncer;
use super::{Connection, waiting};
use crate::error::Result;
use crate::lock::{Append, LockTable, Wait, WrittenBack};

/// Whether a commit is half made. For whoever has just taken the writer lock, its writer has died.
#[inline]
pub fn is_commit_under_way(table: &LockTable) -> bool {
    table.writer_lock().is_committing() || table.group_commit().unfinished_append().is_some()
}

/// The caller holds the writer lock, and `wait` is for the sync lock.
#[inline]
pub fn finish_commit(connection: &Connection, wait: Wait) -> Result<()> {
    let table = connection.table();
    if !is_commit_under_way(table) {
        return Ok(());
    }
    std::hint::cold_path();
    match table.group_commit().unfinished_append() {
        Some(append) => finish_logged(connection, append, wait)?,
        None => finish_paged(connection, wait)?,
    }
    // It may have died between publishing and waking the waiters.
    waiting::notify(table);
    Ok(())
}

/// Finishes an abandoned commit and runs `work`, under the writer lock. Returns `false` if that lock stays taken for all of
/// `patience`. `wait` is for the sync lock.
pub fn with_writer_lock(
    connection: &Connection,
    patience: Duration,
    wait: Wait,
    work: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    if !connection.activity().lock_writer(Wait::Until(Instant::now() + patience), &mut Duration::default())? {
        return Ok(false);
    }
    let result = finish_commit(connection, wait).and_then(|()| work());
    connection.locks.unlock_writer();
    result.map(|()| true)
}

/// If the commit's meta page is there, its pages were written before, and it is published.
fn finish_paged(connection: &Connection, wait: Wait) -> Result<()> {
    let (table, _syncer) = (connection.table(), Syncer::lock_for_writer(connection, wait)?);
    let (metas, id) = (MetaPages::read(connection.file())?, connection.head_id().next());
    let found = metas
        .records
        .iter()
        .enumerate()
        .find_map(|(page, meta)| Some((page, meta.as_ref().filter(|meta| meta.id == id)?)));
    if let Some((page, meta)) = found {
        let last = table.write_back().written_back();
        let place = UNSYNCED.iter().position(|&unsynced| unsynced == page).unwrap_or(last.place);
        table.write_back().set_written_back(WrittenBack { id: id.0, place });
        connection.publish(meta);
    }
    table.writer_lock().end_commit();
    Ok(())
}

/// If the commit has not become the tip, its id will be used again, and so its record must not stay.
fn finish_logged(connection: &Connection, append: Append, wait: Wait) -> Result<()> {
    let (group, tip) = (connection.table().group_commit(), connection.tip()?);
    let Some(wal) = tip.wal.filter(|_| tip.id.0 < append.id) else {
        group.finish_append(append);
        return Ok(());
    };
    let syncer = Syncer::lock_for_writer(connection, wait)?;
    let position = wal.next_position(append.is_sealed);
    connection.or_poison(connection.wal.erase_record(connection.file(), &wal, position))?;
    syncer.sync_range(wal.bytes(connection.page_size()))?;
    group.cancel_append(append);
    Ok(())
}
