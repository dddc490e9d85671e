//! The system's RocksDB, with its default options, through its C interface.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, bail};

type Handle = *mut c_void;
type Message = *mut *mut c_char;

#[link(name = "rocksdb")]
unsafe extern "C" {
    safe fn rocksdb_options_create() -> Handle;
    fn rocksdb_options_set_create_if_missing(options: Handle, create: u8);
    fn rocksdb_options_destroy(options: Handle);
    safe fn rocksdb_writeoptions_create() -> Handle;
    fn rocksdb_writeoptions_set_sync(options: Handle, sync: u8);
    fn rocksdb_writeoptions_destroy(options: Handle);
    safe fn rocksdb_readoptions_create() -> Handle;
    fn rocksdb_readoptions_destroy(options: Handle);
    safe fn rocksdb_writebatch_create() -> Handle;
    fn rocksdb_writebatch_put(batch: Handle, key: *const u8, key_len: usize, value: *const u8, len: usize);
    fn rocksdb_writebatch_destroy(batch: Handle);
    fn rocksdb_open(options: Handle, path: *const c_char, error: Message) -> Handle;
    fn rocksdb_write(db: Handle, options: Handle, batch: Handle, error: Message);
    fn rocksdb_get(
        db: Handle,
        options: Handle,
        key: *const u8,
        key_len: usize,
        len: *mut usize,
        error: Message,
    ) -> Handle;
    fn rocksdb_close(db: Handle);
    fn rocksdb_free(block: Handle);
}

/// An object, and the function that destroys it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: each object is paired with its own destructor, and nothing else owns it.
        unsafe { self.1(self.0) }
    }
}

fn checked<T>(call: impl FnOnce(Message) -> T) -> Result<T> {
    let mut message = null_mut();
    let result = call(&mut message);
    if message.is_null() {
        return Ok(result);
    }
    let _message = Owned(message.cast(), rocksdb_free);
    // SAFETY: RocksDB has left a C string there.
    bail!("RocksDB: {}", unsafe { CStr::from_ptr(message) }.to_string_lossy())
}

pub struct RocksDb {
    db: Owned,
    synced: Owned,
}

impl RocksDb {
    pub fn open(dir: &Path) -> Result<RocksDb> {
        let path = CString::new(dir.as_os_str().as_bytes())?;
        let options = Owned(rocksdb_options_create(), rocksdb_options_destroy);
        let synced = Owned(rocksdb_writeoptions_create(), rocksdb_writeoptions_destroy);
        // SAFETY: the objects are live, and the database copies its options.
        let db = checked(|error| unsafe {
            rocksdb_writeoptions_set_sync(synced.0, 1);
            rocksdb_options_set_create_if_missing(options.0, 1);
            rocksdb_open(options.0, path.as_ptr(), error)
        })?;
        Ok(RocksDb { db: Owned(db, rocksdb_close), synced })
    }

    pub fn write_synced(&self, records: impl Iterator<Item = Result<([u8; 8], Vec<u8>)>>) -> Result<()> {
        let batch = Owned(rocksdb_writebatch_create(), rocksdb_writebatch_destroy);
        for record in records {
            let (key, value) = record?;
            // SAFETY: the batch is live, and copies the bytes.
            unsafe { rocksdb_writebatch_put(batch.0, key.as_ptr(), key.len(), value.as_ptr(), value.len()) };
        }
        // SAFETY: the objects are live.
        checked(|error| unsafe { rocksdb_write(self.db.0, self.synced.0, batch.0, error) })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let (options, mut len) = (Owned(rocksdb_readoptions_create(), rocksdb_readoptions_destroy), 0);
        // SAFETY: the objects are live, and the key outlives the call.
        let get =
            |error| unsafe { rocksdb_get(self.db.0, options.0, key.as_ptr(), key.len(), &mut len, error) };
        let value = Owned(checked(get)?, rocksdb_free);
        // SAFETY: a value that was found has `len` bytes.
        Ok((!value.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(value.0.cast(), len) }.to_vec()))
    }
}
