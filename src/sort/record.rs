//! A record: one entry, as a batch and a run hold it.
//!
//! It has two 16-bit lengths, the key, and the payload. The payload is the value, or says where a long
//! value is. The top bit of each length is a flag.

use std::cmp::Ordering;

use crate::error::Result;
use crate::page::Comparator;

const HEADER: usize = 4;
const FLAG: u16 = 1 << 15;

/// The longest key or payload. It is more than any page size allows for a key or a duplicate.
pub const MAX_PART: usize = FLAG as usize - 1;

/// Takes records one after another.
pub type Visit<'v> = dyn FnMut(Record<'_>) -> Result<()> + 'v;

#[derive(Clone, Copy)]
pub struct Record<'r> {
    pub key: &'r [u8],
    pub payload: &'r [u8],
    /// The entry counts as older than all entries without this flag, though it arrived after them.
    pub is_backdated: bool,
    /// The payload is the place of the value.
    pub is_long: bool,
}

impl<'r> Record<'r> {
    /// Reads the record at the front of `bytes`, which [`append_to`](Self::append_to) wrote.
    #[inline]
    pub fn at(bytes: &'r [u8]) -> Record<'r> {
        let (&[a, b, c, d], rest) = bytes.split_first_chunk::<HEADER>().expect("a record has a header");
        let (key_field, payload_field) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let (key, rest) = rest.split_at((key_field & !FLAG).into());
        Record {
            key,
            payload: &rest[..(payload_field & !FLAG).into()],
            is_backdated: key_field & FLAG != 0,
            is_long: payload_field & FLAG != 0,
        }
    }

    /// The bytes that it takes.
    #[inline]
    pub fn size(&self) -> usize {
        HEADER + self.key.len() + self.payload.len()
    }

    #[inline]
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        debug_assert!(self.key.len() <= MAX_PART && self.payload.len() <= MAX_PART);
        let field = |part: &[u8], flag| (part.len() as u16 | if flag { FLAG } else { 0 }).to_le_bytes();
        let header = [field(self.key, self.is_backdated), field(self.payload, self.is_long)];
        bytes.extend_from_slice(header.as_flattened());
        bytes.extend_from_slice(self.key);
        bytes.extend_from_slice(self.payload);
    }
}

/// Where a value of more than [`MAX_PART`] bytes is. Its record has this as the payload, so no merge moves the value.
#[derive(Clone, Copy)]
pub struct LongValue {
    pub len: u64,
    pub home: Home,
}

#[derive(Clone, Copy)]
pub enum Home {
    Batch { index: usize },
    File { offset: u64, checksum: u32 },
}

impl LongValue {
    pub const PAYLOAD: usize = 24;
    /// Stands in the place of the checksum while the value is in the batch.
    const IN_BATCH: u64 = u64::MAX;

    #[inline]
    pub fn of(record: Record<'_>) -> Option<LongValue> {
        record.is_long.then(|| {
            let field = |nth: usize| u64::from_le_bytes(record.payload.as_chunks().0[nth]);
            let home = match field(2) {
                Self::IN_BATCH => Home::Batch { index: field(1) as usize },
                checksum => Home::File { offset: field(1), checksum: checksum as u32 },
            };
            LongValue { len: field(0), home }
        })
    }

    pub fn to_payload(self) -> [[u8; 8]; 3] {
        match self.home {
            Home::Batch { index } => [self.len, index as u64, Self::IN_BATCH],
            Home::File { offset, checksum } => [self.len, offset, checksum.into()],
        }
        .map(u64::to_le_bytes)
    }
}

/// The order of a table's entries.
#[derive(Clone, Copy)]
pub struct RecordOrder {
    pub keys: Comparator,
    /// `None` if the table has no duplicates.
    pub duplicates: Option<Comparator>,
}

impl RecordOrder {
    #[inline]
    pub(super) fn compare(&self, a: Record<'_>, b: Record<'_>) -> Ordering {
        self.keys.compare(a.key, b.key).then_with(|| self.compare_duplicates(a, b))
    }

    /// Compares two records of one key.
    pub(super) fn compare_duplicates(&self, a: Record<'_>, b: Record<'_>) -> Ordering {
        self.duplicates.map_or(Ordering::Equal, |order| order.compare(a.payload, b.payload))
    }
}
