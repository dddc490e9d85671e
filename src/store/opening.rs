//! Opening a database: creating it if need be, joining its other connections, and running recovery if there are none.

use std::io;
use std::sync::Arc;

use super::location::DatabaseFile;
use super::meta_pages::{MetaPages, Stamp};
use super::recovery::{self, PrivateReplay};
use super::staleness::{self, Comparison, StalenessCheck};
use super::{Config, Connection, Holder, Location, LongWait, Recovery};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{ConnectionEntry, FileMarks, Locks, Mode, Since, Site};
use crate::os::{self, DataFile, Facts, FileAccess};
use crate::page::{Identity, META_PAGES_LEN, Meta, PageSize};
use crate::tree::Pages;

/// A connection that has a head, and still holds the opening lock.
///
/// Before it is [finished](Self::finish), a writer makes the [`Repair`](super::Repair) that may be due. A connection that
/// cannot do so makes a pending [`Replay`](super::Replay) in its own memory instead.
pub struct Opening {
    connection: Arc<Connection>,
    /// The meta pages as they were before the lock file was touched.
    stamp: Stamp,
}

impl Opening {
    /// Returns `None` if the files changed meanwhile, and the caller should try again.
    pub fn begin(location: &Location, config: &Config) -> Result<Option<Opening>> {
        let (mode, page_size) = (config.mode(), PageSize::new(config.page_size)?);
        config.check_reader_slots()?;
        let may_create = config.create && !mode.is_read_only();
        let open = || os::open_resolved(&location.data, !mode.is_read_only());
        let (file, real_path) = match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_create => {
                create(location, config, page_size)?;
                open()?
            }
            result => result?,
        };
        let facts = Facts::of(&file)?;
        let file = DatabaseFile::new(
            DataFile::new(file, config.disk.clone()),
            facts.id,
            location.clone(),
            real_path,
        );
        // The data file is recognised before the lock file is touched, since that may be another library's.
        let is_empty = may_create && facts.is_file && facts.len == 0;
        let metas = (!is_empty).then(|| MetaPages::read_beside_writer(&file.data)).transpose()?;
        let tell =
            |opener| config.long_wait.iter().for_each(|LongWait(_, tell)| tell(Holder::of(opener, true)));
        let long_wait = config.long_wait.as_ref().map(|LongWait(after, _)| (*after, &tell as &dyn Fn(Since)));
        let mut locks = Locks::join(
            Site { long_wait, ..file.site(Some(&file.lock_path), None) },
            mode,
            config.reader_slots,
        )?;
        // A compaction may have swapped the file while this connection waited for it.
        if (!locks.is_detached() || locks.observer().is_some()) && !file.id.is_at(&file.real_path) {
            return Ok(None);
        }
        let start_again = |locks: &Locks| {
            if locks.unlink_stale(&file.lock_path, file.id)? { Ok(None) } else { Err(replaced()) }
        };
        let metas = match metas {
            // A writer may have come and gone while this waited for the opening lock.
            Some(_) if locks.observer().is_some() => MetaPages::read_beside_writer(&file.data)?,
            Some(metas) => metas,
            None if file.data.len()? > 0 => MetaPages::read_beside_writer(&file.data)?,
            None if locks.is_first() => format(&file.data, config, page_size)?,
            None => return start_again(&locks),
        };
        if !serves(&locks, &file, metas.identity)? {
            if mode != Mode::UnprotectedReader {
                return start_again(&locks);
            }
            locks = Locks::detached()?;
        }
        let connection = Connection::new(file, config.clone(), mode, metas.identity, locks);
        connection.map.expect_commit(metas.stamp.newest());
        Opening::find_head(connection, &metas, None)
    }

    /// Runs recovery if the connection is the first, and learns its outcome in any case. `known` is a commit that was found
    /// whole before.
    pub(super) fn find_head(
        mut connection: Connection,
        metas: &MetaPages,
        known: Option<&Meta>,
    ) -> Result<Option<Opening>> {
        connection.locks.note_opening();
        if connection.is_detached() {
            match recovery::recover(&connection, metas, known) {
                Err(_) if is_disturbed(&connection, metas.stamp) => return Ok(None),
                result => result?,
            }
        } else if connection.locks.is_first() {
            connection.table().statistics().reset();
            recovery::recover(&connection, &recovery::read_meta_pages(&connection)?, None)?;
        }
        recovery::refuse_rescued_head(&connection)?;
        // A connection that opens after the repair reports the recovery only if it rejected a commit or a meta page.
        let recovery = Recovery::of(connection.table().recovery().outcome());
        connection.recovery = recovery.filter(|found| !connection.is_repaired() || found.has_rejected());
        Ok(Some(Opening { connection: Arc::new(connection), stamp: metas.stamp }))
    }

    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    fn connection_mut(&mut self) -> &mut Connection {
        Arc::get_mut(&mut self.connection).expect("neither a repair nor a replay keeps the connection")
    }

    /// Whether this connection may write, and the meta pages do not yet agree with the head.
    pub fn must_repair(&self) -> bool {
        !self.connection.mode.is_read_only() && !self.connection.is_repaired()
    }

    /// Has the connection's readers see a commit that was replayed in memory, until a writer has replayed it into the file.
    /// `None` says that a rescue could replay nothing.
    pub fn show_replayed(&mut self, replayed: Option<(Meta, Pages)>) {
        let connection = self.connection_mut();
        connection.replayed = replayed.map(PrivateReplay::new).unwrap_or_default();
        let head = connection.head_id();
        connection.recovery.iter_mut().for_each(|recovery| recovery.stop_at(head));
    }

    /// Whether a writer that knows nothing of this connection has changed the file since opening began. An error is then no
    /// sign of damage, and the caller should try again.
    pub fn is_disturbed(&self) -> bool {
        is_disturbed(&self.connection, self.stamp)
    }

    /// Lets other connections in.
    pub fn finish(mut self) -> Result<Arc<Connection>> {
        let stamp = self.stamp;
        let connection = self.connection_mut();
        // This is not left to whoever created, copied or moved the file, who may have failed, died or not be done yet.
        if !connection.mode.is_read_only()
            && !connection.table().recovery().is_path_synced()
            && let Some(path) = connection.file.find_name()
        {
            os::sync_path(&path, connection.file().disk())?;
            connection.table().recovery().set_path_synced(true);
        }
        if connection.mode.caller_locks() || connection.is_detached() {
            // Only a rescue opens a file that is shorter than its meta pages.
            let (map, head) = (connection.map.mapping_of(META_PAGES_LEN as u64)?, connection.head()?);
            // A rescue may have stopped before the last record.
            let head = Some(head).filter(|_| !connection.config.rescue);
            connection.staleness = map.map(|map| StalenessCheck::new(map, stamp, head));
        }
        connection.locks.finish_opening()?;
        if connection.is_detached() || connection.locks.observer().is_some() {
            return Ok(self.connection);
        }
        let Connection { locks, pid, mode, .. } = &*connection;
        let entry = ConnectionEntry { owner: locks.owner(), pid: *pid, is_read_only: mode.is_read_only() };
        locks.table().statistics().add_connection(entry, |owner| matches!(locks.is_alive(owner), Ok(false)));
        connection.is_open = true;
        if connection.locks.is_first() {
            // Whoever had the file last may have died with it mapped. Failing to cut it harms nothing.
            let _ = connection.cut_unmapped();
        }
        Ok(self.connection)
    }
}

fn is_disturbed(connection: &Connection, before: Stamp) -> bool {
    connection.is_detached()
        && MetaPages::read_beside_writer(connection.file()).is_ok_and(|now| now.stamp != before)
}

/// Whether the lock table is this data file's, or may be made so.
pub(super) fn serves(locks: &Locks, file: &DatabaseFile, identity: Identity) -> Result<bool> {
    let is_of_this_file =
        locks.table().identity().file() == Some(FileMarks { uuid: identity.uuid, inode: file.id.inode });
    let is_stale = || matches!(staleness::compare(locks.table(), &file.data), Comparison::Stale);
    Ok(locks.is_first() || is_of_this_file && (locks.has_locking_company()? || !is_stale()))
}

pub(super) fn replaced() -> Error {
    ErrorKind::Busy("the data file was replaced while the database is open".into()).into()
}

/// The error for a caller that has had to try again too often.
pub fn keeps_changing() -> Error {
    ErrorKind::Busy("the data file keeps being replaced or changed".into()).into()
}

fn new_header(config: &Config, page_size: PageSize) -> Vec<u8> {
    Meta::empty(Identity::new(page_size), os::random_id() as u64, config.quota).file_header()
}

/// Makes an empty database, unless someone else is faster.
fn create(location: &Location, config: &Config, page_size: PageSize) -> Result<()> {
    let attempt = || -> Result<()> {
        let (pending, _) =
            location.start(FileAccess::Mode(config.file_mode.unwrap_or(0o666)), config.disk.clone())?;
        pending.file().write(0, &new_header(config, page_size))?;
        Ok(pending.sync_and_name()?)
    };
    attempt().or_else(|error| {
        if error.os_code() == os::already_exists().raw_os_error() { Ok(()) } else { Err(error) }
    })
}

/// Makes an empty file a database. Programs make one to reserve a name or set an owner, and may have it open. So it is
/// filled where it is, by a connection that is alone.
pub(super) fn format(file: &DataFile, config: &Config, page_size: PageSize) -> Result<MetaPages> {
    file.write(0, &new_header(config, page_size))
        .and_then(|()| file.sync())
        .inspect_err(|_| _ = file.set_len(0))?;
    MetaPages::read(file)
}
