//! Opening a database from start to finish. The store does the locking and chooses the head, and this runs the replay that
//! may be pending, since a replay is a transaction.

use std::path::Path;
use std::sync::Arc;

use super::redo;
use crate::error::{Error, Result};
use crate::os;
use crate::store::{Config, Connection, Durability, Location, Opening, Repair, Replay, keeps_changing};

/// How often to start again when the files change under a connection that is opening.
const TRIES: usize = 4;

/// Opens a database, and recovers it if need be.
pub fn open(path: &Path, config: &Config) -> Result<Arc<Connection>> {
    let location = Location::new(path, config.single_file)?;
    until_undisturbed(|| Opening::begin(&location, config)).map_err(|error| error.at(&location.data))
}

/// Makes a temporary database in `dir`.
pub fn open_temporary(dir: &Path, config: &Config) -> Result<Arc<Connection>> {
    if dir.as_os_str().is_empty() {
        return Err(Error::invalid("the path of the temporary database's directory is empty"));
    }
    // Nothing of it survives a power loss, so no commit has a sync to wait for.
    let config = Config { is_temporary: true, durability: Durability::Deferred, ..config.clone() };
    // A loader finds the directory by this path, whatever the current directory has become.
    let make = || {
        let location = Location::new(&os::scratch_name(&std::path::absolute(dir)?), true)?;
        until_undisturbed(|| Opening::temporary(&location, &config).map(Some))
    };
    make().map_err(|error| error.at(dir))
}

/// Opens the files of a connection that is [outdated](Connection::is_outdated) again.
pub fn rejoin(old: &Connection) -> Result<Arc<Connection>> {
    until_undisturbed(|| Opening::rejoin(old)).map_err(|error| {
        if old.config().is_temporary && error.os_code() == os::not_found().raw_os_error() {
            return Error::invalid(
                "a forked child cannot use a temporary database on a system without /proc",
            );
        }
        error
    })
}

fn until_undisturbed(begin: impl Fn() -> Result<Option<Opening>>) -> Result<Arc<Connection>> {
    for _ in 0..TRIES {
        let Some(mut opening) = begin()? else { continue };
        match catch_up(&mut opening) {
            Err(_) if opening.is_disturbed() => {}
            result => return result.and_then(|()| opening.finish()),
        }
    }
    Err(keeps_changing())
}

/// Brings the connection to the last commit: in the file if it can, and otherwise in its own memory.
fn catch_up(opening: &mut Opening) -> Result<()> {
    if opening.must_repair() {
        match repair(opening.connection()) {
            // On a full disk the repair is put off until the first write, so that reading can go on.
            Err(error) if error.is_out_of_room() && opening.connection().check_writable().is_ok() => {}
            result => return result,
        }
    }
    if let Some(pending) = Replay::pending(opening.connection())? {
        let replayed = redo::in_memory(pending, opening.connection())?;
        opening.show_replayed(replayed);
    }
    Ok(())
}

fn repair(connection: &Arc<Connection>) -> Result<()> {
    let repair = Repair::begin(connection)?;
    let replayed =
        repair.replay()?.map(|pending| redo::run(&pending).map_err(|failure| failure.error)).transpose()?;
    repair.finish(replayed.map(|(meta, _)| meta))
}

/// Makes the repair that opening had to put off, if there is one. It comes before any write or sync.
#[inline]
pub fn repair_if_pending(connection: &Arc<Connection>) -> Result<()> {
    if connection.is_repaired() { Ok(()) } else { Repair::late(connection, || repair(connection)) }
}
