//! LMDB's lock file, which is looked at and never changed. The offsets are those of Linux, with
//! this system's size of word.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::variant::{u16_at, u32_at};
use crate::error::{Error, Result};
use crate::os::{self, RangeLocks};

const DEFAULT_SLOTS: u64 = 126;
const SLOT: usize = 64;
const WORD: usize = size_of::<usize>();
/// The size of `pthread_mutex_t`, which LMDB keeps in its lock file.
const MUTEX: usize = os::MUTEX_SIZE;
/// The header and the writer's mutex come before the slots, each padded to a cache line.
const FIRST_SLOT: usize = (MUTEX + WORD + 12).next_multiple_of(SLOT) + MUTEX.next_multiple_of(SLOT);

/// The place where an LMDB environment keeps its reader table.
#[derive(Debug, Default)]
pub(crate) struct LockFile(PathBuf);

/// One occupied reader slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub pid: u32,
    pub thread: u64,
    /// `None` between transactions.
    pub txn: Option<u64>,
}

impl LockFile {
    pub(super) fn beside(data: &Path) -> LockFile {
        let mut suffixed = data.as_os_str().to_owned();
        suffixed.push("-lock");
        let in_directory = data.ends_with("data.mdb") && !Path::new(&suffixed).exists();
        LockFile(if in_directory { data.with_file_name("lock.mdb") } else { suffixed.into() })
    }

    /// The size that LMDB's tools would find the reader table to have. It does not open the file.
    pub fn capacity(&self) -> u64 {
        let len = self.0.metadata().map_or(0, |metadata| metadata.len());
        (len.saturating_sub(FIRST_SLOT as u64) / SLOT as u64).max(DEFAULT_SLOTS)
    }

    /// The slots up to the high-water mark. Opens and closes the file, which releases any POSIX locks that this process holds on it.
    pub fn readers(&self) -> Result<Vec<Option<Slot>>> {
        self.read().map_err(|error| Error::from(error).at(&self.0))
    }

    fn read(&self) -> io::Result<Vec<Option<Slot>>> {
        if !self.0.is_file() {
            return Ok(Vec::new());
        }
        // Every connection locks byte 0. Without one the content is stale, and LMDB would reset it.
        if !RangeLocks::open(|| os::open_to_read(&self.0))?.is_held_elsewhere(0)? {
            return Ok(Vec::new());
        }
        let mut bytes = Vec::new();
        os::open_to_read(&self.0)?.take(64 << 20).read_to_end(&mut bytes)?;
        // Lock format 1 has its mutex before the counters; later ones have it after them.
        let count_at = if u16_at(&bytes, 4) == Some(1) { 8 + MUTEX + WORD } else { 8 + WORD };
        let high_water = u32_at(&bytes, count_at).unwrap_or(0) as usize;
        let slots = bytes.get(FIRST_SLOT..).unwrap_or_default().chunks_exact(SLOT).take(high_water);
        Ok(slots.map(decode_slot).collect())
    }
}

fn decode_slot(slot: &[u8]) -> Option<Slot> {
    let word = |at: usize| slot[at..].first_chunk().copied().map(usize::from_le_bytes);
    let pid = u32_at(slot, WORD).filter(|&pid| pid != 0)?;
    Some(Slot {
        pid,
        thread: word(2 * WORD)? as u64,
        txn: word(0).filter(|&txn| txn != usize::MAX).map(|txn| txn as u64),
    })
}
