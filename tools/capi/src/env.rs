//! An environment's settings, and opening the engine as they and LMDB's flags ask.

use std::ffi::{CStr, CString, OsStr, c_uint, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::Relaxed};

use mdbx_store::{Access, Durability, Env, Options};

use crate::abi::*;
use crate::code::{Code, INVALID_ARGUMENT, Result, require};
use crate::handles::Handles;
use crate::map_size::{self, MapSize};
use crate::variant::LmdbVariant;

const CHANGEABLE: c_uint = MDB_NOSYNC | MDB_NOMETASYNC | MDB_MAPASYNC | MDB_NOMEMINIT;
const FIXED: c_uint =
    MDB_FIXEDMAP | MDB_NOSUBDIR | MDB_RDONLY | MDB_WRITEMAP | MDB_NOTLS | MDB_NOLOCK | MDB_NORDAHEAD;
const DEFAULT_READERS: c_uint = 126;
/// LMDB has no limit on readers without its locks.
const READERS_WITHOUT_LOCKS: c_uint = 4096;

/// All of an `MDB_env` but its pools of transactions.
pub struct EnvState {
    pub(crate) variant: LmdbVariant,
    flags: AtomicU32,
    max_readers: AtomicU32,
    max_tables: AtomicU32,
    /// Zero for the default.
    write_budget: AtomicUsize,
    pub(crate) map_size: MapSize,
    pub(crate) context: AtomicPtr<c_void>,
    pub(crate) is_writing: AtomicBool,
    database: OnceLock<Database>,
}

/// The part that exists once the environment is open.
pub struct Database {
    pub engine: Env,
    pub handles: Handles,
    /// The flags of a key order that a read transaction gave the empty main table, until a commit has stored them.
    pub main_order: AtomicU32,
    pub path: CString,
    pub page_size: usize,
    pub max_key: usize,
}

impl EnvState {
    pub(crate) fn new(variant: LmdbVariant) -> EnvState {
        EnvState {
            variant,
            flags: AtomicU32::new(0),
            max_readers: AtomicU32::new(DEFAULT_READERS),
            max_tables: AtomicU32::new(0),
            write_budget: AtomicUsize::new(0),
            map_size: MapSize::default(),
            context: AtomicPtr::default(),
            is_writing: AtomicBool::new(false),
            database: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn database(&self) -> Result<&Database> {
        self.database.get().ok_or(INVALID_ARGUMENT)
    }

    #[inline]
    pub(crate) fn flags(&self) -> c_uint {
        self.flags.load(Relaxed)
    }

    pub(crate) fn set_flags(&self, flags: c_uint, is_on: bool) -> Result {
        require(flags & !CHANGEABLE == 0, INVALID_ARGUMENT)?;
        let _ =
            if is_on { self.flags.fetch_or(flags, Relaxed) } else { self.flags.fetch_and(!flags, Relaxed) };
        Ok(())
    }

    /// `MDB_NOMETASYNC` asks for one sync a commit and risks only the last, so it is a synced commit here.
    pub(crate) fn durability(&self) -> Durability {
        let has = |flags| self.flags() & flags == flags;
        if has(MDB_NOSYNC) || has(MDB_WRITEMAP | MDB_MAPASYNC) {
            Durability::Deferred
        } else {
            Durability::Synced
        }
    }

    pub(crate) fn max_readers(&self) -> c_uint {
        self.max_readers.load(Relaxed)
    }

    pub(crate) fn set_max_readers(&self, readers: c_uint) -> Result {
        require(self.database.get().is_none() && readers > 0, INVALID_ARGUMENT)?;
        self.max_readers.store(readers, Relaxed);
        Ok(())
    }

    pub(crate) fn set_max_tables(&self, tables: c_uint) -> Result {
        require(self.database.get().is_none(), INVALID_ARGUMENT)?;
        self.max_tables.store(tables, Relaxed);
        Ok(())
    }

    /// Sets the bytes of changed pages that a transaction keeps in memory. It takes effect when the environment is
    /// opened, and takes the place of `MDBX_WRITE_BUDGET`.
    pub fn set_write_budget(&self, bytes: usize) {
        self.write_budget.store(bytes, Relaxed);
    }

    fn options(&self) -> Result<Options> {
        let budget = match (self.write_budget.load(Relaxed), std::env::var_os("MDBX_WRITE_BUDGET")) {
            (0, Some(text)) if !text.is_empty() => {
                text.to_string_lossy().trim().parse().or(Err(INVALID_ARGUMENT))?
            }
            (0, _) => return Ok(Options::new()),
            (bytes, _) => bytes,
        };
        Ok(Options::new().write_budget(budget))
    }

    pub(crate) fn set_map_size(&self, bytes: u64) -> Result {
        if self.is_writing.load(Relaxed) {
            // A forked child may have inherited that.
            let writer = self.database()?.engine.writer()?;
            require(writer.is_none_or(|writer| writer.pid() != std::process::id()), INVALID_ARGUMENT)?;
        }
        match self.database.get() {
            Some(database) => self.map_size.adopt(bytes, &database.engine.info()?),
            None => self.map_size.request(bytes),
        }
        Ok(())
    }

    pub(crate) fn open(&self, name: &CStr, mut flags: c_uint, mode: u32) -> Result {
        require(flags & (MDB_FIXEDMAP | MDB_PREVSNAPSHOT) == 0, Code(libc::ENOTSUP))?;
        require(self.database.get().is_none() && flags & !(CHANGEABLE | FIXED) == 0, INVALID_ARGUMENT)?;
        if flags & MDB_RDONLY != 0 {
            flags &= !MDB_WRITEMAP;
        }
        let has = |flag| flags & flag != 0;
        let (path, quota) = (path_of(name), Some(self.map_size.get().unwrap_or(map_size::DEFAULT)));
        // A reader makes nothing, and learns the same from opening the file.
        let data = if has(MDB_RDONLY) {
            data_path(path, has(MDB_NOSUBDIR))
        } else {
            check_place(path, has(MDB_NOSUBDIR))
        }?;
        let engine = self
            .options()?
            .read_only(has(MDB_RDONLY))
            .single_file(true)
            .file_mode(mode)
            .page_size(self.variant.page_size())
            .watched(true)
            .durability(if has(MDB_NOSYNC) { Durability::Deferred } else { Durability::Synced })
            .quota(quota)
            .reader_slots(
                self.max_readers().max(if has(MDB_NOLOCK) { READERS_WITHOUT_LOCKS } else { 0 }) as usize
            )
            .caller_locks(has(MDB_NOLOCK))
            .sync_interval(None)
            .access(if has(MDB_NORDAHEAD) { Access::Random } else { Access::Auto })
            .open(data)?;
        let info = engine.info()?;
        self.map_size.adopt(self.map_size.get().unwrap_or(0), &info);
        if !has(MDB_NOLOCK) {
            self.max_readers.store(info.reader_slots() as c_uint, Relaxed);
        }
        self.flags.fetch_or(flags, Relaxed);
        let handles = Handles::new(self.max_tables.load(Relaxed) as usize);
        let database = Database {
            engine,
            handles,
            main_order: AtomicU32::new(0),
            path: name.into(),
            page_size: info.page_size(),
            max_key: self.variant.max_key(info.page_size()),
        };
        self.database.set(database).map_err(|_| INVALID_ARGUMENT)
    }
}

pub fn path_of(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

fn data_path(path: &Path, is_single_file: bool) -> Result<PathBuf> {
    require(!path.as_os_str().is_empty(), Code(libc::ENOENT))?;
    Ok(if is_single_file { path.to_owned() } else { path.join("data.mdb") })
}

/// Returns the path of the data file. Its directory must exist: the engine would make it, but LMDB does not.
pub fn check_place(path: &Path, is_single_file: bool) -> Result<PathBuf> {
    let data = data_path(path, is_single_file)?;
    fs::metadata(data.with_file_name("."))?;
    Ok(data)
}
