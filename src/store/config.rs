//! The settings of one connection.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::LongWait;
use crate::error::{Error, Result};
use crate::lock::{MOST_READER_SLOTS, Mode};
use crate::os::{Disk, FileAccess, SystemDisk};
use crate::page::PageSize;
use crate::tree::Verify;
use crate::wal::WalPolicy;

/// What a commit survives once it has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// A power loss.
    #[default]
    Synced,
    /// The death of the process. A power loss may undo the commits since the last sync, but damages nothing.
    Deferred,
}

/// How the data will be read, which decides whether the system reads ahead on a page fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// `Random` once the file is larger than the memory available, and `Sequential` until then.
    #[default]
    Auto,
    /// Only the pages that are needed are read. Scans, copies and `get_many` ask for theirs in advance.
    Random,
    /// The system's readahead stays on.
    Sequential,
}

/// The settings as the user gave them. The engine goes by their [`mode`](Self::mode), and not by the flags behind it.
#[derive(Clone, Debug)]
pub struct Config {
    pub read_only: bool,
    pub create: bool,
    /// Opens a file that is cut short or fails recovery, to read what is left.
    pub rescue: bool,
    pub single_file: bool,
    /// The database ends with the last process that has it open.
    pub is_temporary: bool,
    pub file_mode: Option<u32>,
    /// The file behind the stream that a load or a restore reads. The new database takes its permissions from that file.
    pub source_file: Option<PathBuf>,
    pub page_size: usize,
    pub quota: Option<u64>,
    pub reader_slots: usize,
    /// The caller keeps readers and writers apart, and may lock the data file to do so.
    pub caller_locks: bool,
    /// A reader that makes no lock file. If it joins none, it keeps writers out.
    pub unlocked: bool,
    pub durability: Durability,
    pub sync_interval: Option<Duration>,
    pub verify: Verify,
    pub access: Access,
    pub write_budget: Option<usize>,
    /// Other programs may watch the data file for changes, so even a deferred commit writes to it once it is visible.
    pub is_watched: bool,
    pub commit_log: bool,
    pub wal_policy: WalPolicy,
    pub long_wait: Option<LongWait>,
    pub disk: Arc<dyn Disk>,
}

impl Config {
    /// The access of a new database at `target`, whose data comes from a reader.
    pub fn access_for_stream(&self, target: &Path) -> io::Result<FileAccess> {
        match &self.source_file {
            Some(source) => FileAccess::for_copy(self.file_mode, source, target),
            None => Ok(self.file_mode.map_or(FileAccess::Private, FileAccess::Mode)),
        }
    }

    pub fn check_reader_slots(&self) -> Result<()> {
        match self.reader_slots {
            1..=MOST_READER_SLOTS => Ok(()),
            slots => {
                Err(Error::invalid(format!("{slots} reader slots is not from 1 to {MOST_READER_SLOTS}")))
            }
        }
    }

    /// Resolves the user's flags, which may be set in any combination.
    pub fn mode(&self) -> Mode {
        match (self.read_only || self.rescue || self.unlocked, self.caller_locks) {
            (false, false) => Mode::Writer,
            (false, true) => Mode::CallerLockedWriter,
            (true, true) => Mode::UnprotectedReader,
            (true, false) if self.unlocked => Mode::UnlockedReader,
            (true, false) => Mode::Reader,
        }
    }
}

impl Default for Config {
    fn default() -> Config {
        Config {
            read_only: false,
            create: true,
            rescue: false,
            single_file: false,
            is_temporary: false,
            file_mode: None,
            source_file: None,
            page_size: PageSize::DEFAULT.bytes(),
            quota: None,
            reader_slots: 2048,
            caller_locks: false,
            unlocked: false,
            durability: Durability::default(),
            sync_interval: Some(Duration::from_secs(5)),
            verify: Verify::default(),
            access: Access::default(),
            write_budget: None,
            is_watched: false,
            commit_log: true,
            wal_policy: WalPolicy::default(),
            long_wait: None,
            disk: Arc::new(SystemDisk),
        }
    }
}
