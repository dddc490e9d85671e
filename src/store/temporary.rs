//! Making a temporary database: an ordinary one whose two files have no names, and whose data file is never synced.
//!
//! It keeps the protocols of any other, so a forked child joins it as it would a database whose files were deleted.

use std::sync::Arc;

use super::location::{DatabaseFile, lock_path};
use super::opening::format;
use super::{Config, Connection, Location, Opening, keeps_changing};
use crate::error::{Error, Result};
use crate::lock::{Locks, Mode};
use crate::os::{self, DataFile, FileId, Unsynced};
use crate::page::PageSize;

impl Opening {
    /// Like [`begin`](Self::begin), for a new temporary database. Its files take the names of `location` only where the system
    /// needs names.
    pub fn temporary(location: &Location, config: &Config) -> Result<Opening> {
        debug_assert!(config.is_temporary);
        let (mode, page_size) = (config.mode(), PageSize::new(config.page_size)?);
        config.check_reader_slots()?;
        if mode != Mode::Writer {
            return Err(Error::invalid("a temporary database cannot be read-only, or do without locks"));
        }
        // Any names last until this returns, since joining opens both files again.
        let (data, _data_name) = os::create_scratch(&location.data)?;
        let (lock_file, _lock_name) = os::create_scratch(&lock_path(&location.data))?;
        let id = FileId::of_open(&data)?;
        let data = DataFile::new(data, Arc::new(Unsynced(config.disk.clone())));
        let mut file = DatabaseFile::new(data, id, location.clone(), location.data.clone());
        file.new_lock_file = Some(lock_file);

        let locks = Locks::join(file.site(Some(&file.lock_path), None), mode, config.reader_slots)?;
        let metas = format(&file.data, config, page_size)?;
        let connection = Connection::new(file, config.clone(), mode, metas.identity, locks);
        connection.map.expect_commit(metas.stamp.newest());
        Opening::find_head(connection, &metas, None)?.ok_or_else(keeps_changing)
    }
}
