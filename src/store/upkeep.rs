//! The WAL's upkeep, in steps so small that a commit beside them hardly waits for the disk.
//!
//! A disk serves a record's write only after the writes before it. So a checkpoint that sent all its pages at once would
//! stall a commit for as long as they take. Each step takes the sync lock anew, so that direct commits get their turn.

use std::thread;
use std::time::Duration;

use super::Connection;
use super::route::{is_checkpoint_due, is_checkpoint_urgent};
use super::syncer::Syncer;
use crate::error::Result;
use crate::lock::Wait;

/// The bytes of dirty pages that one step should write back: as many as a commit writes, within these bounds.
const LEAST_STEP: u64 = 256 << 10;
const MOST_STEP: u64 = 1 << 20;
/// Commits dirty more pages during each pass over the file. After this many passes, the sync takes what is left.
const MOST_PASSES: usize = 4;

/// Takes the sync lock. Between processes that lock is not fair, so a writer that waits for it is given time to take it first.
fn lock_for_step(connection: &Connection) -> Result<Syncer<'_>> {
    if connection.table().statistics().is_writer_held_up() {
        thread::sleep(Duration::from_millis(1));
    }
    Syncer::lock(connection, Wait::Forever)
}

/// Fills the next part of a new WAL with zeros. Returns whether any is left.
pub fn prepare_wal(connection: &Connection) -> Result<bool> {
    let (preparation, mut has_more) = (connection.table().wal_preparation(), false);
    // The pin keeps the WAL's pages from being reused.
    lock_for_step(connection)?.with_pinned_head(|syncer, head| {
        let Some((wal, mark)) = head.wal.and_then(|wal| Some((wal, preparation.mark(wal.salt)?))) else {
            return Ok(());
        };
        let len = connection.page_size().span(wal.pages);
        let end = len.min(mark + connection.wal.policy().prepared_at_once);
        let written = connection
            .wal
            .prepare(connection.file(), &wal, mark..end)
            .inspect_err(|_| preparation.finish())?;
        has_more = end < len;
        if has_more {
            preparation.advance(end)
        } else {
            preparation.finish()
        }
        syncer.write_back(written)
    })?;
    Ok(has_more)
}

/// Makes a checkpoint if one is due, after writing most of its pages back in steps. It gives up once `is_stopped`.
pub fn checkpoint_gently(connection: &Connection, is_stopped: impl Fn() -> bool) -> Result<()> {
    let (state, head) = (connection.table().sync_state(), connection.head()?);
    if !is_checkpoint_due(connection, &head) {
        return Ok(());
    }
    let (checkpoint, len) = (connection.checkpoint_id(), connection.page_size().offset(head.end));
    let step = (state.bytes_since_checkpoint() / head.id.0.saturating_sub(checkpoint.0).max(1))
        .clamp(LEAST_STEP, MOST_STEP);
    let mut written_back = 0;
    'passes: for _ in 0..MOST_PASSES {
        // Nothing lists the dirty pages, so they are taken to be spread evenly over the file.
        let written = state.unsynced_bytes();
        let steps = written.saturating_sub(std::mem::replace(&mut written_back, written)) / step;
        if steps < 2 {
            break;
        }
        let stride = (len / steps).max(step).next_multiple_of(LEAST_STEP);
        for start in (0..len.div_ceil(stride)).map(|index| index * stride) {
            if is_stopped() {
                return Ok(());
            }
            if connection.checkpoint_id() != checkpoint
                || is_checkpoint_urgent(connection, &connection.head()?)
            {
                break 'passes;
            }
            lock_for_step(connection)?.write_back(start..start + stride)?;
        }
    }
    connection.checkpoint(|head| is_checkpoint_due(connection, head))
}
