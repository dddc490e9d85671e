//! The system's LevelDB through its C interface.

use std::ffi::{CString, c_char, c_int};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::lsm::{Batch, Handle, LsmApi, Message, Shared, checked, common_functions, link_table};
use super::store::{Direction, Settings};
use crate::records::Packed;

common_functions!(link_table, "leveldb");

unsafe extern "C" {
    safe fn leveldb_major_version() -> c_int;
    safe fn leveldb_minor_version() -> c_int;
    fn leveldb_options_create() -> Handle;
    fn leveldb_options_set_create_if_missing(options: Handle, create: u8);
    fn leveldb_options_set_compression(options: Handle, kind: c_int);
    fn leveldb_options_set_write_buffer_size(options: Handle, bytes: usize);
    fn leveldb_options_set_max_file_size(options: Handle, bytes: usize);
    fn leveldb_options_set_filter_policy(options: Handle, policy: Handle);
    fn leveldb_options_destroy(options: Handle);
    fn leveldb_filterpolicy_create_bloom(bits: c_int) -> Handle;
    fn leveldb_open(options: Handle, path: *const c_char, error: Message) -> Handle;
    fn leveldb_get(
        db: Handle,
        options: Handle,
        key: *const u8,
        key_len: usize,
        value_len: *mut usize,
        error: Message,
    ) -> *mut u8;
    fn leveldb_free(memory: *mut u8);
}

pub struct LevelDb(Shared);

impl LsmApi for LevelDb {
    const GETS_MANY: bool = false;

    fn open(dir: &Path, settings: &Settings) -> Result<LevelDb> {
        let path = CString::new(dir.as_os_str().as_bytes())?;
        // SAFETY: the database copies the options. The filter policy must outlive it, and is never freed.
        let db = unsafe {
            let options = leveldb_options_create();
            leveldb_options_set_create_if_missing(options, 1);
            // Uncompressed blocks are read straight from the mapped files, with no block cache.
            leveldb_options_set_compression(options, 0);
            leveldb_options_set_write_buffer_size(options, settings.write_buffer());
            leveldb_options_set_max_file_size(options, 32 << 20);
            leveldb_options_set_filter_policy(options, leveldb_filterpolicy_create_bloom(10));
            let db = checked(|error| leveldb_open(options, path.as_ptr(), error));
            leveldb_options_destroy(options);
            db?
        };
        Ok(LevelDb(Shared::new(&FUNCTIONS, db, settings)))
    }

    fn version(&self) -> String {
        format!("{}.{}", leveldb_major_version(), leveldb_minor_version())
    }

    fn shared(&self) -> &Shared {
        &self.0
    }

    #[inline]
    fn get(&self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        let Shared { db, read_options, .. } = self.0;
        let mut len = 0;
        // SAFETY: the handles are open, and the value is ours from the call until we free it.
        unsafe {
            let value = checked(|e| leveldb_get(db, read_options, key.as_ptr(), key.len(), &mut len, e))?;
            if !value.is_null() {
                see(std::slice::from_raw_parts(value, len));
                leveldb_free(value);
            }
        }
        Ok(())
    }

    fn get_many(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        keys.iter().try_for_each(|key| self.get(key, &mut see))
    }

    fn delete_range(&self, batch: &mut Batch<'_>, keys: Range<&[u8]>) -> Result<()> {
        let mut cursor = self.0.cursor();
        cursor.seek(keys.start);
        cursor.walk(Direction::Forwards, |key, _| {
            let within = key < keys.end;
            if within {
                batch.delete(key);
            }
            within
        })
    }
}
