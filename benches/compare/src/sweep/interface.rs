//! What the operations ask of an interface.

use std::path::Path;

use anyhow::Result;

use super::shapes::{Entry, Shape};

/// LMDB's map, which takes only address space.
pub const MAP_SIZE: usize = 1 << 37;

#[derive(Clone, Copy)]
pub enum Put {
    Plain,
    /// Each entry sorts after all that its table has.
    Append,
    /// Seeks the key and then puts, through a cursor that stays open for each table if the interface allows that.
    AfterSeek,
}

/// An open store whose commits are not synced. Each call is one transaction.
pub trait Interface: Sized {
    /// What selects the library behind the interface.
    type Library;

    /// Creates the store and the tables of `shape`.
    fn create(library: &Self::Library, dir: &Path, shape: &Shape) -> Result<Self>;

    /// Opens a closed store read-only, gets the entry's key and closes the store.
    fn open_and_get(library: &Self::Library, dir: &Path, shape: &Shape, entry: &Entry) -> Result<u64>;

    fn put(&self, how: Put, entries: &[Entry]) -> Result<()>;

    /// Gets each entry's key, and returns the sum of the values' [`digest`]s.
    fn get(&self, entries: &[Entry]) -> Result<u64>;

    /// Does what `get` does, with a new cursor and a search for the first key that is not below each.
    fn seek(&self, entries: &[Entry]) -> Result<u64>;

    /// Hands `see` the table, key and value of every entry.
    fn scan(&self, see: impl FnMut(usize, &[u8], &[u8])) -> Result<()>;

    fn delete(&self, entries: &[Entry]) -> Result<()>;

    /// Walks every table with a cursor, and deletes the entries that one [`picker`] picks.
    fn delete_by_cursor(&self) -> Result<()>;
}

/// Tells values apart by their length and last bytes, at the same cost for any length.
#[inline]
pub fn digest(value: &[u8]) -> u64 {
    let last = value
        .last_chunk()
        .map_or_else(|| value.last().map_or(0, |&byte| byte.into()), |&last| u32::from_be_bytes(last));
    value.len() as u64 + u64::from(last)
}

/// Returns a test that picks about half of the entries, when it is given each key and value in order.
///
/// It spares a key's first duplicate, since LMDB's cursor can lose its place when it deletes a key with duplicates.
pub fn picker(has_duplicates: bool) -> impl FnMut(&[u8], &[u8]) -> bool {
    let mut last_key = Vec::new();
    move |key, value| {
        let is_first = has_duplicates && key != last_key;
        if is_first {
            key.clone_into(&mut last_key);
        }
        !is_first && digest(value).is_multiple_of(2)
    }
}
