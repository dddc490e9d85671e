//! Replay: making the changes of WAL records again, as one write transaction. A new kind of record is applied in `apply`.

use super::{Put, Wanted, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::os;
use crate::page::{CommitId, Meta, PageNo};
use crate::store::{Connection, Replay};
use crate::tree::Pages;
use crate::wal::{Change, TableChanges};

/// Why a replay failed.
pub struct Failure {
    pub error: Error,
    /// The last commit whose record was applied without an error.
    last_good: CommitId,
}

/// Returns the commit that the records lead to, with its pages.
pub fn run(replay: &Replay) -> Result<(Meta, Pages), Failure> {
    let mut last_good = replay.base().id;
    let mut attempt = || {
        let (guard, base, bodies) = replay.begin()?;
        // The commits were within the quota, but the same entries may take more pages now.
        let (quota, mut writer) = (base.quota, Writer::at(guard, Meta { quota: None, ..base })?);
        for body in bodies {
            apply_record(&mut writer, &body, replay.wal_page())?;
            last_good = last_good.next();
        }
        replay.finish(Meta { quota, ..writer.into_record()? })
    };
    attempt().map_err(|error| Failure { error, last_good: last_good.min(CommitId(replay.last().0 - 1)) })
}

/// Runs a replay in this process's memory. A rescue makes do with the records before one that meets damage, and gets `None`
/// if there are none.
pub fn in_memory(mut replay: Replay, connection: &Connection) -> Result<Option<(Meta, Pages)>> {
    let (base, size, most_room) = (replay.base().clone(), connection.page_size(), os::address_limit() / 4);
    // As a rule each page is copied twice at most, and entries take less room in the WAL than in pages.
    let mut room = (2 * size.offset(base.end) + 16 * size.span(base.wal_pages()).max(1 << 20)).min(most_room);
    let mut has_met_damage = false;
    while replay.last() > base.id {
        let may_have_more = replay.move_to_memory(connection, room)? && room < most_room;
        let Failure { error, last_good } = match run(&replay) {
            Ok(replayed) => return Ok(Some(replayed)),
            Err(failure) => failure,
        };
        if error.os_code() == os::out_of_memory().raw_os_error() && may_have_more {
            // A few bytes of the WAL can give an empty table a whole page.
            room = room.saturating_mul(8).min(most_room);
        } else if connection.config().rescue && matches!(error.kind(), ErrorKind::Damaged { .. }) {
            // Damage that only the end of a replay meets would be met again and again, so later tries go back by halves.
            let half_way = CommitId(base.id.0.midpoint(replay.last().0));
            replay.stop_at(if has_met_damage { last_good.min(half_way) } else { last_good });
            has_met_damage = true;
        } else {
            return Err(error);
        }
    }
    Ok(None)
}

fn apply_record(writer: &mut Writer, mut body: &[u8], wal_page: PageNo) -> Result<()> {
    let mismatch =
        || Error::damaged(wal_page.0, "the WAL that starts there holds a change that does not fit its table");
    while !body.is_empty() {
        match apply(writer, TableChanges::take(&mut body).ok_or_else(mismatch)?) {
            Ok(true) => {}
            Err(error) if error.os_code().is_some() || matches!(error.kind(), ErrorKind::Damaged { .. }) => {
                return Err(error);
            }
            Ok(false) | Err(_) => return Err(mismatch()),
        }
    }
    Ok(())
}

/// Returns whether the changes are well formed, and leave the table as they did at first.
fn apply(writer: &mut Writer, TableChanges { name, entries, mut changes }: TableChanges<'_>) -> Result<bool> {
    let layout = writer.find(name)?.record.layout;
    let mut table = writer.edit(name, &Wanted::exactly(layout))?;
    while !changes.is_empty() {
        table.flush_if_due()?;
        match Change::take(&mut changes) {
            Some(Change::Put { key, value }) => drop(table.put(key, value, Put::Overwrite)?),
            Some(Change::Insert { rank, key, value }) if table.insert_at_rank(rank, key, value)? => {}
            Some(Change::Remove { rank, count }) if rank.saturating_add(count) <= table.len() => {
                table.remove_ranks(rank, count)?
            }
            _ => return Ok(false),
        }
    }
    Ok(table.len() == entries)
}
