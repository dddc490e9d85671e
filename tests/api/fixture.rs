//! A database in a temporary folder.

use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Durability, Env, Multi, Options, Result, TableDef, Txn};
use tempfile::TempDir;

pub const NUMBERS: TableDef<u64, u64> = TableDef::new("numbers");
pub const TEXTS: TableDef<Str, Str> = TableDef::new("texts");
pub const BLOBS: TableDef<u64, Bytes> = TableDef::new("blobs");
pub const SETS: TableDef<u64, u64, Multi> = TableDef::new("sets");

pub struct Db {
    pub env: Env,
    pub dir: TempDir,
}

impl Db {
    pub fn new() -> Db {
        Db::with(Options::new())
    }

    /// Commits are deferred, to keep the tests quick.
    pub fn with(options: Options) -> Db {
        let dir = tempfile::tempdir().unwrap();
        Db { env: options.durability(Durability::Deferred).open(&dir).unwrap(), dir }
    }

    /// Commits `key => key` for each key.
    pub fn with_numbers(keys: std::ops::Range<u64>) -> Db {
        let db = Db::new();
        let mut txn = db.write().unwrap();
        let mut table = txn.table_mut(NUMBERS).unwrap();
        keys.for_each(|key| table.put(key, key).unwrap());
        txn.commit().unwrap();
        db
    }

    /// Closes the database, flips a bit wherever `needle` is stored, and opens it again.
    pub fn damaged_at(self, needle: &[u8]) -> Result<Db> {
        let (path, Db { env, dir }) = (self.data_path().to_owned(), self);
        env.close()?;
        let mut bytes = std::fs::read(&path)?;
        let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(needle)).collect();
        places.into_iter().for_each(|at| bytes[at] ^= 1);
        std::fs::write(&path, bytes)?;
        Ok(Db { env: Env::open(&dir)?, dir })
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        let report = self.read().unwrap().check().unwrap();
        assert!(report.is_clean(), "{:?}", report.problems());
    }
}

impl Deref for Db {
    type Target = Env;

    fn deref(&self) -> &Env {
        &self.env
    }
}

/// The keys of [`NUMBERS`].
pub fn numbers(txn: &Txn) -> Result<Vec<u64>> {
    txn.table(NUMBERS)?.iter()?.map(|entry| Ok(entry?.0)).collect()
}

pub fn panics<T>(work: impl FnOnce() -> T) -> bool {
    panic::catch_unwind(AssertUnwindSafe(work)).is_err()
}

/// Asserts that a call failed with this kind of error, and gives the message.
macro_rules! assert_fails {
    ($result:expr, $kind:pat $(if $guard:expr)?) => {{
        let error: mdbx_store::Error = $result.err().expect("the call must fail");
        assert!(matches!(error.kind(), $kind $(if $guard)?), "{error}");
        error.to_string()
    }};
}

pub(crate) use assert_fails;
