//! Making the changes of WAL records again.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::{Put, Wanted, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::page::{Change, Meta, PageNo, TableChanges};
use crate::store::{Config, Connection, WriteGuard};

/// Opens a database, and recovers it if need be.
pub fn open(path: &Path, config: Config) -> Result<Arc<Connection>> {
    Connection::open(path, config, replay)
}

/// See [`Replay`](crate::store::Replay).
fn replay(
    guard: WriteGuard,
    base: Meta,
    wal_page: PageNo,
    bodies: &mut std::slice::Iter<'_, Cow<'_, [u8]>>,
) -> Result<Meta> {
    let quota = base.quota;
    // The commits were within the quota, but their pages may fall otherwise now.
    let mut writer = Writer::at(guard, Meta { quota: None, ..base })?;
    let mismatch =
        || Error::damaged(wal_page.0, "the log that starts there holds a change that does not fit its table");
    for body in bodies {
        let mut body = &**body;
        while !body.is_empty() {
            let changes = TableChanges::take(&mut body).ok_or_else(mismatch)?;
            match apply(&mut writer, changes) {
                Ok(true) => {}
                Err(error)
                    if error.os_code().is_some() || matches!(error.kind(), ErrorKind::Damaged { .. }) =>
                {
                    return Err(error);
                }
                Ok(false) | Err(_) => return Err(mismatch()),
            }
        }
    }
    Ok(Meta { quota, ..writer.into_record()? })
}

/// Tells whether the changes are well formed, and leave the table as they did at first.
fn apply(writer: &mut Writer, TableChanges { name, entries, mut changes }: TableChanges<'_>) -> Result<bool> {
    let layout = writer.find(name)?.record.layout;
    let mut table = writer.edit(name, &Wanted::exactly(layout))?;
    while !changes.is_empty() {
        match Change::take(&mut changes) {
            Some(Change::Put { key, value }) => drop(table.put(key, value, Put::Overwrite)?),
            Some(Change::Remove { rank, count }) if rank + count <= table.len() => {
                table.flush_if_due()?;
                table.remove_ranks(rank, count)?
            }
            _ => return Ok(false),
        }
    }
    Ok(table.len() == entries)
}
