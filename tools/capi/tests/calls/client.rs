//! A caller of the C functions that frees what it makes.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on pointers that these types own")]

use std::ffi::{CStr, CString, c_int, c_uint};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

pub use lmdb::abi::*;
use lmdb::*;

pub type Outcome<T = ()> = Result<T, c_int>;
pub const MAIN: MDB_dbi = 1;

pub fn outcome(code: c_int) -> Outcome {
    if code == 0 { Ok(()) } else { Err(code) }
}

fn given<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Outcome<T> {
    let mut place = T::default();
    outcome(call(&mut place)).map(|()| place)
}

pub fn bytes<'a>(val: &MDB_val) -> &'a [u8] {
    unsafe { std::slice::from_raw_parts(val.mv_data.cast(), val.mv_size) }
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap()
}

pub struct Env(pub *mut Environment);

unsafe impl Sync for Env {}

impl Env {
    pub fn open(path: &Path) -> Env {
        Env::open_with(path, MDB_NOSYNC, 1 << 32).unwrap()
    }

    pub fn with_budget(path: &Path, write_budget: usize) -> Env {
        let env = Env(given(|env| unsafe { mdb_env_create(env) }).unwrap());
        unsafe { &*env.0 }.set_write_budget(write_budget);
        env.opened(path, MDB_NOSYNC, 1 << 32).unwrap()
    }

    pub fn with_tables(path: &Path, write_budget: usize, tables: c_uint) -> Env {
        let env = Env(given(|env| unsafe { mdb_env_create(env) }).unwrap());
        unsafe { &*env.0 }.set_write_budget(write_budget);
        env.set_map_size(1 << 32).unwrap();
        outcome(unsafe { mdb_env_set_maxdbs(env.0, tables) }).unwrap();
        outcome(unsafe { mdb_env_open(env.0, c_path(path).as_ptr(), MDB_NOSYNC, 0o600) }).unwrap();
        env
    }

    /// It has room for 2 named tables and 4 readers.
    pub fn open_with(path: &Path, flags: c_uint, map_size: usize) -> Outcome<Env> {
        Env(given(|env| unsafe { mdb_env_create(env) })?).opened(path, flags, map_size)
    }

    pub fn opened(self, path: &Path, flags: c_uint, map_size: usize) -> Outcome<Env> {
        let env = self;
        env.set_map_size(map_size)?;
        outcome(unsafe { mdb_env_set_maxdbs(env.0, 2) })?;
        outcome(unsafe { mdb_env_set_maxreaders(env.0, 4) })?;
        outcome(unsafe { mdb_env_open(env.0, c_path(path).as_ptr(), flags, 0o600) }).map(|()| env)
    }

    pub fn set_map_size(&self, size: usize) -> Outcome {
        outcome(unsafe { mdb_env_set_mapsize(self.0, size) })
    }

    pub fn info(&self) -> MDB_envinfo {
        given(|info| unsafe { mdb_env_info(self.0, info) }).unwrap()
    }

    pub fn sync(&self) -> Outcome {
        outcome(unsafe { mdb_env_sync(self.0, 1) })
    }

    pub fn copy(&self, path: &Path, flags: c_uint) -> Outcome {
        outcome(unsafe { mdb_env_copy2(self.0, c_path(path).as_ptr(), flags) })
    }

    pub fn copy_to_descriptor(&self, descriptor: c_int) -> Outcome {
        outcome(unsafe { mdb_env_copyfd(self.0, descriptor) })
    }

    pub fn begin(&self, flags: c_uint) -> Outcome<Transaction<'_>> {
        given(|txn| unsafe { mdb_txn_begin(self.0, null_mut(), flags, txn) })
            .map(|txn| Transaction(txn, PhantomData))
    }

    pub fn read(&self) -> Transaction<'_> {
        self.begin(MDB_RDONLY).unwrap()
    }

    pub fn write(&self) -> Transaction<'_> {
        self.begin(0).unwrap()
    }

    /// Commits numbered keys of 100 bytes each to the main table.
    pub fn fill(&self, numbers: std::ops::Range<u32>) -> Outcome {
        let txn = self.begin(0)?;
        numbers.into_iter().try_for_each(|number| txn.put(MAIN, &number.to_be_bytes(), &[7; 100], 0))?;
        txn.commit()
    }
}

impl Drop for Env {
    fn drop(&mut self) {
        unsafe { mdb_env_close(self.0) }
    }
}

pub struct Transaction<'e>(pub *mut Txn, PhantomData<&'e Env>);

// Tests keep to one thread at a time, but for beginning nested readers.
unsafe impl Send for Transaction<'_> {}
unsafe impl Sync for Transaction<'_> {}

impl<'e> Transaction<'e> {
    pub fn nested(&self, flags: c_uint) -> Outcome<Transaction<'e>> {
        given(|txn| unsafe { mdb_txn_begin(mdb_txn_env(self.0), self.0, flags, txn) })
            .map(|txn| Transaction(txn, PhantomData))
    }

    pub fn open(&self, name: Option<&CStr>, flags: c_uint) -> Outcome<MDB_dbi> {
        given(|dbi| unsafe { mdb_dbi_open(self.0, name.map_or(null(), CStr::as_ptr), flags, dbi) })
    }

    pub fn get(&self, dbi: MDB_dbi, key: &[u8]) -> Outcome<&[u8]> {
        let mut data = MDB_val::of(&[]);
        outcome(unsafe { mdb_get(self.0, dbi, &mut MDB_val::of(key), &mut data) }).map(|()| bytes(&data))
    }

    pub fn put(&self, dbi: MDB_dbi, key: &[u8], value: &[u8], flags: c_uint) -> Outcome {
        self.put_vals(dbi, MDB_val::of(key), MDB_val::of(value), flags)
    }

    #[allow(clippy::mut_from_ref, reason = "as in C")]
    pub fn reserve(&self, dbi: MDB_dbi, key: &[u8], len: usize) -> Outcome<&mut [u8]> {
        let mut data = MDB_val { mv_size: len, mv_data: std::ptr::null_mut() };
        outcome(unsafe { mdb_put(self.0, dbi, &mut MDB_val::of(key), &mut data, MDB_RESERVE) })?;
        Ok(unsafe { std::slice::from_raw_parts_mut(data.mv_data.cast(), len) })
    }

    pub fn put_vals(&self, dbi: MDB_dbi, mut key: MDB_val, mut data: MDB_val, flags: c_uint) -> Outcome {
        outcome(unsafe { mdb_put(self.0, dbi, &mut key, &mut data, flags) })
    }

    pub fn delete(&self, dbi: MDB_dbi, key: &[u8]) -> Outcome {
        outcome(unsafe { mdb_del(self.0, dbi, &mut MDB_val::of(key), null_mut()) })
    }

    pub fn drop_table(&self, dbi: MDB_dbi, delete: bool) -> Outcome {
        outcome(unsafe { mdb_drop(self.0, dbi, delete.into()) })
    }

    pub fn set_compare(&self, dbi: MDB_dbi, compare: MDB_cmp_func) -> Outcome {
        outcome(unsafe { mdb_set_compare(self.0, dbi, Some(compare)) })
    }

    pub fn set_dupsort(&self, dbi: MDB_dbi, compare: MDB_cmp_func) -> Outcome {
        outcome(unsafe { mdb_set_dupsort(self.0, dbi, Some(compare)) })
    }

    pub fn cursor(&self, dbi: MDB_dbi) -> Place<'_> {
        Place(given(|cursor| unsafe { mdb_cursor_open(self.0, dbi, cursor) }).unwrap(), PhantomData)
    }

    pub fn keys(&self, dbi: MDB_dbi) -> Vec<String> {
        let cursor = self.cursor(dbi);
        std::iter::from_fn(|| cursor.step(MDB_NEXT).ok())
            .map(|(key, _)| key.escape_ascii().to_string())
            .collect()
    }

    pub fn renew(&self) -> Outcome {
        unsafe { mdb_txn_reset(self.0) };
        outcome(unsafe { mdb_txn_renew(self.0) })
    }

    pub fn commit(mut self) -> Outcome {
        outcome(unsafe { mdb_txn_commit(std::mem::take(&mut self.0)) })
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        unsafe { mdb_txn_abort(self.0) }
    }
}

pub struct Place<'t>(pub *mut Cursor, PhantomData<&'t ()>);

unsafe impl Send for Place<'_> {}

impl Place<'_> {
    pub fn step(&self, op: c_uint) -> Outcome<(&[u8], &[u8])> {
        self.seek(op, &[])
    }

    pub fn seek(&self, op: c_uint, key: &[u8]) -> Outcome<(&[u8], &[u8])> {
        let (mut key, mut data) = (MDB_val::of(key), MDB_val::of(&[]));
        outcome(unsafe { mdb_cursor_get(self.0, &mut key, &mut data, op) })
            .map(|()| (bytes(&key), bytes(&data)))
    }

    pub fn seek_both(&self, key: &[u8], value: &[u8]) -> Outcome {
        outcome(unsafe {
            mdb_cursor_get(self.0, &mut MDB_val::of(key), &mut MDB_val::of(value), MDB_GET_BOTH)
        })
    }

    pub fn put(&self, key: &[u8], value: &[u8], flags: c_uint) -> Outcome {
        outcome(unsafe { mdb_cursor_put(self.0, &mut MDB_val::of(key), &mut MDB_val::of(value), flags) })
    }

    /// Asks for the current key, and not for its value.
    pub fn key(&self) -> Outcome<&[u8]> {
        let mut key = MDB_val::of(&[]);
        outcome(unsafe { mdb_cursor_get(self.0, &mut key, null_mut(), MDB_GET_CURRENT) })
            .map(|()| bytes(&key))
    }

    pub fn delete(&self) -> Outcome {
        outcome(unsafe { mdb_cursor_del(self.0, 0) })
    }

    pub fn count(&self) -> Outcome<usize> {
        given(|count| unsafe { mdb_cursor_count(self.0, count) })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        unsafe { mdb_cursor_close(self.0) }
    }
}

/// The engine's checker finds nothing wrong.
pub fn assert_sound(path: &Path) {
    let report = mdbx_store::Env::open(path).unwrap().read().unwrap().check().unwrap();
    assert!(report.problems().is_empty(), "{report:?}");
}
