//! The body of a WAL record: for each table that a commit changed, its changes in order.

use crate::os::saturate;
use crate::page::{put_varint, take_varint};

/// A change to a table. No kind depends on how the entries lie in pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'c> {
    /// Adds an entry, or replaces the key's value in a table without duplicates.
    Put { key: &'c [u8], value: &'c [u8] },
    /// Adds an entry in a custom order, for which a replay has no comparator.
    Insert { rank: u64, key: &'c [u8], value: &'c [u8] },
    /// The count is at least 1.
    Remove { rank: u64, count: u64 },
}

impl<'c> Change<'c> {
    /// About the most bytes that a change takes beside its key and value.
    const OVERHEAD: usize = 16;

    /// About the bytes that it takes in a record.
    #[inline]
    pub fn size(&self) -> usize {
        match *self {
            Change::Put { key, value } | Change::Insert { key, value, .. } => {
                Change::OVERHEAD + key.len() + value.len()
            }
            Change::Remove { .. } => Change::OVERHEAD,
        }
    }

    /// An insert is a removal of no entries, which gives the rank, and then a put.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Change::Put { key, value } => {
                put_varint(out, key.len() as u64 * 2);
                put_varint(out, value.len() as u64);
                out.extend_from_slice(key);
                out.extend_from_slice(value);
            }
            Change::Insert { rank, key, value } => {
                Change::Remove { rank, count: 0 }.encode(out);
                Change::Put { key, value }.encode(out);
            }
            Change::Remove { rank, count } => {
                put_varint(out, count * 2 + 1);
                put_varint(out, rank);
            }
        }
    }

    pub fn take(bytes: &mut &'c [u8]) -> Option<Change<'c>> {
        match Change::take_part(bytes)? {
            Change::Remove { rank, count: 0 } => match Change::take_part(bytes)? {
                Change::Put { key, value } => Some(Change::Insert { rank, key, value }),
                _ => None,
            },
            change => Some(change),
        }
    }

    fn take_part(bytes: &mut &'c [u8]) -> Option<Change<'c>> {
        let (first, second) = (take_varint(bytes)?, take_varint(bytes)?);
        Some(match first % 2 {
            0 => Change::Put { key: take_slice(bytes, first / 2)?, value: take_slice(bytes, second)? },
            _ => Change::Remove { rank: second, count: first / 2 },
        })
    }
}

/// What a commit did to one table.
pub struct TableChanges<'c> {
    /// `None` for the main table.
    pub name: Option<&'c [u8]>,
    /// The entries that it has afterwards, by which a replay checks itself.
    pub entries: u64,
    /// Encoded [`Change`]s.
    pub changes: &'c [u8],
}

impl<'c> TableChanges<'c> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.name.map_or(0, |name| name.len() as u64 + 1));
        out.extend_from_slice(self.name.unwrap_or_default());
        put_varint(out, self.entries);
        put_varint(out, self.changes.len() as u64);
        out.extend_from_slice(self.changes);
    }

    pub fn take(bytes: &mut &'c [u8]) -> Option<TableChanges<'c>> {
        let name = match take_varint(bytes)? {
            0 => None,
            len => Some(take_slice(bytes, len - 1)?),
        };
        let (entries, len) = (take_varint(bytes)?, take_varint(bytes)?);
        Some(TableChanges { name, entries, changes: take_slice(bytes, len)? })
    }
}

fn take_slice<'b>(bytes: &mut &'b [u8], len: u64) -> Option<&'b [u8]> {
    bytes.split_off(..saturate(len))
}
