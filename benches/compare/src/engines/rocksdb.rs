//! The system's RocksDB through its C interface.

use std::ffi::{CString, c_char, c_int};
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use anyhow::Result;

use super::lsm::{Batch, Handle, LsmApi, Message, Shared, checked, common_functions, link_table};
use super::store::Settings;
use crate::records::Packed;

/// Keys in one `MultiGet`.
const GROUP: usize = 64;

common_functions!(link_table, "rocksdb");

unsafe extern "C" {
    fn rocksdb_options_create() -> Handle;
    fn rocksdb_options_set_create_if_missing(options: Handle, create: u8);
    fn rocksdb_options_set_compression(options: Handle, kind: c_int);
    fn rocksdb_options_set_write_buffer_size(options: Handle, bytes: usize);
    fn rocksdb_options_set_max_write_buffer_number(options: Handle, count: c_int);
    fn rocksdb_options_set_block_based_table_factory(options: Handle, table: Handle);
    fn rocksdb_options_destroy(options: Handle);
    fn rocksdb_block_based_options_create() -> Handle;
    fn rocksdb_block_based_options_set_filter_policy(table: Handle, policy: Handle);
    fn rocksdb_block_based_options_set_block_cache(table: Handle, cache: Handle);
    fn rocksdb_block_based_options_destroy(table: Handle);
    fn rocksdb_filterpolicy_create_bloom_full(bits: f64) -> Handle;
    fn rocksdb_cache_create_lru(bytes: usize) -> Handle;
    fn rocksdb_cache_destroy(cache: Handle);
    fn rocksdb_open_column_families(
        options: Handle,
        path: *const c_char,
        count: c_int,
        names: *const *const c_char,
        family_options: *const Handle,
        families: *mut Handle,
        error: Message,
    ) -> Handle;
    fn rocksdb_open_for_read_only_column_families(
        options: Handle,
        path: *const c_char,
        count: c_int,
        names: *const *const c_char,
        family_options: *const Handle,
        families: *mut Handle,
        refuse_log: u8,
        error: Message,
    ) -> Handle;
    fn rocksdb_column_family_handle_destroy(family: Handle);
    fn rocksdb_get_pinned(db: Handle, options: Handle, key: *const u8, len: usize, error: Message) -> Handle;
    fn rocksdb_batched_multi_get_cf(
        db: Handle,
        options: Handle,
        family: Handle,
        count: usize,
        keys: *const *const u8,
        key_lens: *const usize,
        values: *mut Handle,
        errors: Message,
        sorted: bool,
    );
    fn rocksdb_pinnableslice_value(slice: Handle, len: *mut usize) -> *const u8;
    fn rocksdb_pinnableslice_destroy(slice: Handle);
    fn rocksdb_writebatch_delete_range(
        batch: Handle,
        start: *const u8,
        start_len: usize,
        end: *const u8,
        end_len: usize,
    );
}

pub struct RocksDb {
    shared: Shared,
    family: Handle,
    dir: PathBuf,
}

// SAFETY: threads may share a column family.
unsafe impl Sync for RocksDb {}

/// Shows the value that a get returned, if any, and frees it.
#[inline]
fn consume(pinned: Handle, see: impl FnOnce(&[u8])) {
    if !pinned.is_null() {
        let mut len = 0;
        // SAFETY: callers pass a get's result once, and its bytes last until it is destroyed.
        unsafe {
            let value = rocksdb_pinnableslice_value(pinned, &mut len);
            see(std::slice::from_raw_parts(value, len));
            rocksdb_pinnableslice_destroy(pinned);
        }
    }
}

impl LsmApi for RocksDb {
    const GETS_MANY: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<RocksDb> {
        let path = CString::new(dir.as_os_str().as_bytes())?;
        let mut family = null_mut();
        // SAFETY: each object is copied, shared or taken over by the one that it is given to.
        let db = unsafe {
            let (options, table) = (rocksdb_options_create(), rocksdb_block_based_options_create());
            let cache = rocksdb_cache_create_lru(settings.cache());
            rocksdb_block_based_options_set_block_cache(table, cache);
            rocksdb_block_based_options_set_filter_policy(
                table,
                rocksdb_filterpolicy_create_bloom_full(10.0),
            );
            rocksdb_options_set_block_based_table_factory(options, table);
            rocksdb_options_set_create_if_missing(options, 1);
            rocksdb_options_set_compression(options, 0);
            rocksdb_options_set_write_buffer_size(options, settings.write_buffer());
            rocksdb_options_set_max_write_buffer_number(options, 4);
            let (path, name) = (path.as_ptr(), c"default".as_ptr());
            let db = checked(|error| match settings.read_only {
                true => rocksdb_open_for_read_only_column_families(
                    options,
                    path,
                    1,
                    &name,
                    &options,
                    &mut family,
                    0,
                    error,
                ),
                false => rocksdb_open_column_families(options, path, 1, &name, &options, &mut family, error),
            });
            rocksdb_cache_destroy(cache);
            rocksdb_block_based_options_destroy(table);
            rocksdb_options_destroy(options);
            db?
        };
        Ok(RocksDb { shared: Shared::new(&FUNCTIONS, db, settings), family, dir: dir.to_owned() })
    }

    /// The C interface has no call for it.
    fn version(&self) -> String {
        let log = fs::read_to_string(self.dir.join("LOG")).unwrap_or_default();
        let version = log.split_once("RocksDB version: ").and_then(|(_, rest)| rest.lines().next());
        version.unwrap_or("unknown").to_owned()
    }

    fn shared(&self) -> &Shared {
        &self.shared
    }

    #[inline]
    fn get(&self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        let Shared { db, read_options, .. } = self.shared;
        // SAFETY: the handles are open, and the key outlives the call.
        let pinned =
            checked(|e| unsafe { rocksdb_get_pinned(db, read_options, key.as_ptr(), key.len(), e) })?;
        consume(pinned, see);
        Ok(())
    }

    fn get_many(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let mut keys = keys.iter();
        while keys.len() > 0 {
            let count = keys.len().min(GROUP);
            let (mut starts, mut lens) = ([null(); GROUP], [0; GROUP]);
            for (at, key) in keys.by_ref().take(count).enumerate() {
                (starts[at], lens[at]) = (key.as_ptr(), key.len());
            }
            let (mut values, mut errors) = ([null_mut(); GROUP], [null_mut(); GROUP]);
            // SAFETY: the handles are open, and each array has at least `count` places.
            unsafe {
                rocksdb_batched_multi_get_cf(
                    self.shared.db,
                    self.shared.read_options,
                    self.family,
                    count,
                    starts.as_ptr(),
                    lens.as_ptr(),
                    values.as_mut_ptr(),
                    errors.as_mut_ptr(),
                    false,
                );
            }
            for (value, error) in values.into_iter().zip(errors).take(count) {
                // SAFETY: `checked` lends a place for one message.
                checked(|message| unsafe { message.write(error) })?;
                consume(value, &mut see);
            }
        }
        Ok(())
    }

    fn delete_range(&self, batch: &mut Batch<'_>, keys: Range<&[u8]>) -> Result<()> {
        let Range { start, end } = keys;
        // SAFETY: the batch is open, and copies the keys.
        unsafe {
            rocksdb_writebatch_delete_range(batch.raw, start.as_ptr(), start.len(), end.as_ptr(), end.len())
        };
        Ok(())
    }
}

impl Drop for RocksDb {
    fn drop(&mut self) {
        // SAFETY: the database is still open, since fields drop after this.
        unsafe { rocksdb_column_family_handle_destroy(self.family) };
    }
}
