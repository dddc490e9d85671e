//! The WAL's upkeep, in steps so small that a commit beside them hardly waits for the disk.
//!
//! A disk serves a record's sync only after the writes before it. So a write-back that sent all its pages at once would
//! stall a commit for as long as they take.

use std::thread;
use std::time::{Duration, Instant};

use super::Connection;
use super::pressure::{self, Pressure, URGENT};
use super::syncer::Syncer;
use super::write_back::WriteBack;
use crate::error::Result;
use crate::lock::Wait;
use crate::page::{Meta, WAL_BLOCK};

/// The bytes of pages that a write-back sends to the disk, and waits for, at a time.
const LEAST_SLICE: u64 = 32 << 10;
const MOST_SLICE: u64 = 4 << 20;
/// A write-back means to take no longer than this, since the timer of deferred commits waits for it.
const LONGEST: Duration = Duration::from_millis(1500);

/// Takes the sync lock. Between processes that lock is not fair, so whoever waits for it is given time to take it first.
fn lock_for_upkeep(connection: &Connection) -> Result<Syncer<'_>> {
    if connection.table().statistics().is_writer_held_up() {
        thread::sleep(Duration::from_millis(1));
    }
    Syncer::lock_unhurried(connection, Wait::Forever)
}

/// Fills the next part of a new WAL with zeros. Returns whether any is left.
pub fn prepare_wal(connection: &Connection) -> Result<bool> {
    let (preparation, mut has_more) = (connection.table().wal_preparation(), false);
    // The pin keeps the WAL's pages from being reused.
    lock_for_upkeep(connection)?.with_pinned_head(|syncer, head| {
        let Some((wal, mark)) = head.wal.and_then(|wal| Some((wal, preparation.claim(wal.salt)?))) else {
            return Ok(());
        };
        let len = connection.page_size().span(wal.pages);
        // The next sync after each step also waits for the filesystem's own data, so a long WAL takes longer steps.
        let end = len
            .min(mark + connection.wal.policy().prepared_at_once.max((len / 64).next_multiple_of(WAL_BLOCK)));
        let written = connection.wal.prepare(connection.file(), &wal, mark..end);
        has_more = written.is_ok() && end < len;
        preparation.release(mark, has_more.then_some(end));
        syncer.send_to_disk(written?)
    })?;
    Ok(has_more)
}

/// Makes a checkpoint if one is due. It gives up once `is_stopped`.
pub fn checkpoint_gently(connection: &Connection, is_stopped: impl Fn() -> bool) -> Result<()> {
    if !Pressure::at(connection, &connection.head()?).is_due() {
        return Ok(());
    }
    lock_for_upkeep(connection)?.with_pinned_head(|syncer, head| {
        if Pressure::at(connection, head).is_due() {
            pressure::note_upkeep(connection);
            if write_in_slices(connection, syncer, head, is_stopped)? {
                syncer.checkpoint(head)?;
            }
        }
        Ok(())
    })
}

/// Writes the head back, so that a kill leaves nothing to replay. It gives up once `is_stopped`.
pub fn write_back_gently(connection: &Connection, is_stopped: impl Fn() -> bool) -> Result<()> {
    lock_for_upkeep(connection)?
        .with_pinned_head(|syncer, head| write_in_slices(connection, syncer, head, is_stopped).map(drop))
}

/// The slices are as small as they can be for the write-back to end in time. Returns `false` if it gave up.
fn write_in_slices(
    connection: &Connection,
    syncer: &Syncer<'_>,
    head: &Meta,
    is_stopped: impl Fn() -> bool,
) -> Result<bool> {
    let Some(mut write_back) = WriteBack::begin(connection, head)? else { return Ok(true) };
    let (start, first, mut slice) = (Instant::now(), Pressure::at(connection, head).highest(), LEAST_SLICE);
    while let Some(range) = write_back.write_next(connection.page_size().pages_for(slice))? {
        if is_stopped() {
            return Ok(false);
        }
        if connection.table().write_back().is_wanted() {
            connection.file().start_writeback(range.start, range.end - range.start);
            slice = MOST_SLICE;
            continue;
        }
        syncer.send_to_disk(range)?;
        let risen = Pressure::at(connection, &connection.head()?).highest() - first;
        let due = start.elapsed().div_duration_f32(LONGEST).max(risen / (URGENT - first).max(0.01));
        let is_late = write_back.progress() < due;
        slice = if is_late { slice + slice / 4 } else { slice - slice / 4 }.clamp(LEAST_SLICE, MOST_SLICE);
    }
    write_back.finish().map(|()| true)
}
