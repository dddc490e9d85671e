//! What the workloads ask of an engine.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::records::Packed;

#[derive(Clone, Default)]
pub struct Settings {
    /// Each commit waits for the disk.
    pub synced: bool,
    /// The store exists, and is only read.
    pub read_only: bool,
    /// The store holds series of points and not plain records.
    pub series: bool,
    /// The store has the two tables of `churn`, and one thread holds several snapshots.
    pub churn: bool,
    /// The data does not fit in these many bytes of memory.
    pub memory: Option<u64>,
    /// A page fault reads only its own page.
    pub no_readahead: bool,
    /// LMDB and libmdbx write through their map.
    pub write_map: bool,
    /// mdbx-store keeps its default sync timer.
    pub timer: bool,
    /// mdbx-store makes no WAL.
    pub no_wal: bool,
    /// The shared library behind lmdb.h, in place of the LMDB that is built in.
    pub library: Option<PathBuf>,
}

#[allow(dead_code, reason = "only optional peers have a cache of their own")]
impl Settings {
    /// Bytes for an engine's own cache.
    pub fn cache(&self) -> usize {
        self.memory.map_or(4 << 30, |memory| (memory as usize / 4).max(16 << 20))
    }

    /// Bytes for each of an LSM tree's write buffers.
    pub fn write_buffer(&self) -> usize {
        self.memory.map_or(64 << 20, |memory| (memory as usize / 16).max(4 << 20))
    }
}

/// What a writer knows of the order of its records.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// Each key is greater than all that are stored.
    Ascending,
    Unordered,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forwards,
    Backwards,
}

/// Whether a write may share its commit with those of other threads.
#[derive(Clone, Copy, PartialEq)]
pub enum Commit {
    Own,
    Shared,
}

/// One thread's handle for reads that each take a snapshot of their own.
pub trait Getter {
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()>;
}

/// An open database. Each call is one transaction. Reads hand the values that they find to `see`.
pub trait Store: Sized + Sync {
    /// Whether `get_many` is more than a loop of gets.
    const GETS_MANY: bool = false;
    /// Whether `load_all` is more than a loop of puts.
    const SORTS_LOADS: bool = false;
    /// Whether `compact` changes the store itself and makes no copy.
    const COMPACTS_IN_PLACE: bool = false;

    fn open(dir: &Path, settings: &Settings) -> Result<Self>;

    /// Opens a store with read-only settings, gets one value and closes it.
    fn open_and_get(dir: &Path, settings: &Settings, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        Self::open(dir, settings)?.getter()?.get(key, see)
    }

    fn version(&self) -> String;

    fn put_all<'a>(&self, arrival: Arrival, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()>;

    /// Stores many records that come in any order, in the engine's quickest way.
    fn load_all<'a>(&self, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        self.put_all(Arrival::Unordered, pairs)
    }

    fn put(&self, commit: Commit, key: &[u8], value: &[u8]) -> Result<()>;

    /// Reads the value into `buffer`, changes it and writes it back. No two threads share a key.
    fn update(
        &self,
        commit: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()>;

    /// Every key is stored.
    fn delete_all(&self, keys: &Packed) -> Result<()>;

    /// Writes out the commits that the engine still holds in its own memory, so that its files can be measured.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn getter(&self) -> Result<impl Getter>;

    fn get_each(&self, keys: &Packed, see: impl FnMut(&[u8])) -> Result<()>;

    fn get_many(&self, keys: &Packed, see: impl FnMut(&[u8])) -> Result<()> {
        self.get_each(keys, see)
    }

    /// Hands `see` the keys and values from one end on, up to `most`, which is not 0.
    fn scan(&self, direction: Direction, most: usize, see: impl FnMut(&[u8], &[u8])) -> Result<()>;

    /// Reads `len` records from each of `starts` on.
    fn ranges(&self, starts: &Packed, len: usize, see: impl FnMut(&[u8])) -> Result<()>;

    /// Adds points, each an 8-byte series and 26 bytes that sort after the rest of that series.
    fn add_points(&self, points: &Packed) -> Result<()>;

    /// Hands `see` at least the time and sequence number of every point of each of `series`.
    fn query(&self, series: &Packed, see: impl FnMut(&[u8])) -> Result<()>;

    /// Deletes the points whose big-endian time is in `times`. Some lie within it and some after.
    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()>;

    /// Writes a compacted copy into the empty directory `copy`, or compacts in place.
    fn compact(&mut self, copy: &Path) -> Result<()>;
}

/// The version of a crate that this program was built with.
pub fn locked_version(name: &str) -> String {
    let entry = include_str!("../../Cargo.lock").split_once(&format!("name = \"{name}\"\nversion = \""));
    entry.and_then(|(_, rest)| rest.split('"').next()).unwrap_or("unknown").to_owned()
}
