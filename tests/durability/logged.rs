//! A database with a live WAL, and what a power loss could leave of it.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mdbx_store::dump::DumpOptions;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Env, Options};
use tempfile::TempDir;

use crate::crash::overwrite;
use crate::machine::Machine;
use crate::recovery::PAGE;
use crate::scale::scratch;

/// A WAL of the usual size at once, a write cache of a few frames, and no thread.
pub const EAGER: WalPolicy = WalPolicy {
    after_commits: 0,
    first_size: 256 << 10,
    first_records: 16,
    allowance: 256 << 10,
    held_allowance: 128 << 20,
    shrink_every: Duration::MAX,
    prepared_at_once: 256 << 10,
    small_record: 32 << 10,
    cache_from: 0,
    cache_size: 32 << 10,
    in_background: false,
};

pub struct Logged {
    pub env: Env,
    pub machine: Arc<Machine>,
    dir: TempDir,
}

impl Logged {
    pub fn new(policy: WalPolicy) -> Logged {
        Logged::with(|options| options.wal_policy(policy))
    }

    pub fn with(configure: impl FnOnce(Options) -> Options) -> Logged {
        let dir = scratch();
        let machine = Machine::boot(dir.path());
        Logged { env: configure(machine.spawn().options()).open(&dir).unwrap(), machine, dir }
    }

    pub fn open_again(&self) -> Options {
        self.machine.spawn().options()
    }

    /// Drops the environment, and returns what is needed to open the database again.
    pub fn close(self) -> (Arc<Machine>, PathBuf, TempDir) {
        (self.machine, self.env.data_path().to_owned(), self.dir)
    }

    pub fn file(&self) -> Vec<u8> {
        fs::read(self.env.data_path()).unwrap()
    }

    /// The file without its unsynced meta pages, so that only a replay finds the logged commits. The WAL's receipt goes too.
    pub fn after_power_loss(&self) -> Vec<u8> {
        let mut file = self.file();
        file[2 * PAGE..4 * PAGE].fill(0);
        file
    }

    /// Puts a file beside the database.
    pub fn place(&self, file: &[u8]) -> PathBuf {
        let path = self.dir.path().join("crashed");
        overwrite(&path, file);
        path
    }

    /// The commits that only the WAL has on disk.
    pub fn logged_commits(&self) -> u64 {
        let info = self.env.info().unwrap();
        info.durable_id() - info.checkpoint_id()
    }
}

pub fn word(file: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*file[at..].first_chunk().unwrap())
}

/// The bytes of the WAL that the first meta page names.
pub fn wal_of(file: &[u8]) -> Range<usize> {
    wal_in(file, PAGE)
}

/// Like [`wal_of`], for any size of page. It is empty if there is no WAL.
pub fn wal_in(file: &[u8], page_size: usize) -> Range<usize> {
    if !names_a_wal(&file[..PAGE]) {
        return 0..0;
    }
    word(file, 316) as usize * page_size..(word(file, 316) + word(file, 324)) as usize * page_size
}

/// Whether a meta page has the WAL's feature bit.
pub fn names_a_wal(file: &[u8]) -> bool {
    file.chunks(PAGE).take(4).any(|slot| slot[20] & 2 != 0)
}

/// The last commit and all its entries, once the checker has passed them.
pub fn state(env: &Env) -> (u64, String) {
    let (txn, mut dump) = (env.read().unwrap(), Vec::new());
    let report = txn.check().unwrap();
    assert!(report.is_clean(), "{:?}", report.problems());
    let _ = txn.dump(&mut dump, DumpOptions::new().all_tables()).unwrap();
    let dump = String::from_utf8(dump).unwrap();
    (txn.id(), dump.split_inclusive('\n').filter(|line| !line.starts_with("mapsize=")).collect())
}
