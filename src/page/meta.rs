//! The meta record, and the slots at the start of the file that hold it.

use super::bytes::{put, take, take_u64};
use super::{CommitId, Log, PageNo, PageSize, TableRecord, TreeRecord};
use crate::error::{ErrorKind, Result};
use crate::os::random_id;

/// The distance between slots, whatever the page size.
pub const SLOT_SIZE: usize = 4096;
/// The bytes that the four slots take.
pub const SLOTS_LEN: usize = 4 * SLOT_SIZE;

const MAGIC: [u8; 8] = *b"MDBXSTOR";
const VERSION: u32 = 1;
/// The checksum covers the bytes from here to the slot's length.
const CHECKED_FROM: usize = 16;
/// The bytes of a slot up to the end of its identity.
const HEADER_LEN: usize = 48;
/// The required feature bits that are known. The record is in the file's last page, or it names a log.
const IN_LAST_PAGE: u32 = 1;
const HAS_LOG: u32 = 2;

/// So many of the UUID's top bits are the same in all files that descend from one, by copies or otherwise.
const ORIGIN_BITS: u32 = 48;
/// So many are the same in a database and in the files that carry it on: its restores and its compactions.
const DATABASE_BITS: u32 = 80;

/// What stays the same for the life of a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// See [`ORIGIN_BITS`] and [`DATABASE_BITS`].
    pub uuid: u128,
    pub page_size: PageSize,
}

/// One committed state of the database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub identity: Identity,
    /// Renewed when commit ids are about to be used a second time.
    pub lineage: u64,
    pub id: CommitId,
    /// The newest commit known to be on disk when the record was written.
    pub synced_through: CommitId,
    /// The first page that is neither used nor in the freelist.
    pub end: PageNo,
    /// The newest commit that lowered `end`.
    pub lowered_at: CommitId,
    /// The pages in the freelist, whether or not a pin still holds them.
    pub free_pages: u64,
    pub quota: Option<u64>,
    pub main: TableRecord,
    pub catalog: TreeRecord,
    pub freelist: TreeRecord,
    pub log: Option<Log>,
    /// The part of the freelist that rides in the slot.
    pub free_inline: Vec<u8>,
}

/// What a slot was found to hold.
#[derive(Clone, Debug)]
pub enum Slot {
    /// Never written, or erased.
    Blank,
    /// Not ours.
    Foreign,
    /// Ours, but torn or damaged.
    Damaged,
    /// The record is in the file's last page.
    InLastPage(Identity),
    Record(Box<Meta>),
}

impl Meta {
    /// The most bytes of a slot before `free_inline`.
    pub const FIXED_LEN: usize = 316 + Log::LEN;

    /// Where a slot has the commit's id.
    pub const ID_OFFSET: usize = 56;

    pub fn empty(identity: Identity, lineage: u64, quota: Option<u64>) -> Meta {
        Meta {
            identity,
            lineage,
            id: CommitId(0),
            synced_through: CommitId(0),
            end: identity.page_size.first_page(),
            lowered_at: CommitId(0),
            free_pages: 0,
            quota,
            main: TableRecord::default(),
            catalog: TreeRecord::default(),
            freelist: TreeRecord::default(),
            log: None,
            free_inline: Vec::new(),
        }
    }

    /// Whether both are commits of one file, between which no commit id was used twice.
    pub fn is_in_history_of(&self, other: &Meta) -> bool {
        (self.identity, self.lineage) == (other.identity, other.lineage)
    }

    /// The pages that hold data, the meta slots included.
    pub fn used_pages(&self) -> u64 {
        self.end.0.saturating_sub(self.free_pages + self.log_pages())
    }

    pub fn log_pages(&self) -> u64 {
        self.log.map_or(0, |log| log.pages)
    }

    /// Replaces `out` with the leading bytes of a slot.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (required, log_len) = if self.log.is_some() { (HAS_LOG, Log::LEN) } else { (0, 0) };
        let len = Meta::FIXED_LEN - Log::LEN + log_len + self.free_inline.len();
        encode_slot(out, self.identity, required, len, |body| {
            let (fixed, rest) = body.split_at_mut(Meta::FIXED_LEN - Log::LEN - HEADER_LEN);
            let room = &mut &mut *fixed;
            put(room, self.lineage.to_le_bytes());
            put(room, self.id.0.to_le_bytes());
            put(room, self.synced_through.0.to_le_bytes());
            put(room, self.end.0.to_le_bytes());
            put(room, self.lowered_at.0.to_le_bytes());
            put(room, self.free_pages.to_le_bytes());
            put(room, self.quota.unwrap_or(u64::MAX).to_le_bytes());
            put(room, self.main.to_bytes());
            put(room, self.catalog.to_bytes());
            put(room, self.freelist.to_bytes());
            debug_assert!(room.is_empty());
            let room = &mut &mut *rest;
            self.log.inspect(|log| log.encode(room));
            room.copy_from_slice(&self.free_inline);
        });
        debug_assert_eq!(out[Meta::ID_OFFSET..][..8], self.id.0.to_le_bytes());
    }

    /// The start of a file whose whole state is this record, up to the first data page.
    pub fn file_header(&self) -> Vec<u8> {
        let mut slot = Vec::new();
        self.encode(&mut slot);
        file_header(self.identity, slot)
    }

    /// Reads a slot without checking its sum, for bytes that never left memory.
    pub fn decode_trusted(slot: &[u8]) -> Option<Meta> {
        let (identity, required, body) = decode_header(slot)?;
        Meta::decode(identity, required, body)
    }

    fn decode(identity: Identity, required: u32, mut body: &[u8]) -> Option<Meta> {
        let bytes = &mut body;
        let mut meta = Meta {
            identity,
            lineage: take_u64(bytes)?,
            id: CommitId(take_u64(bytes)?),
            synced_through: CommitId(take_u64(bytes)?),
            end: PageNo(take_u64(bytes)?),
            lowered_at: CommitId(take_u64(bytes)?),
            free_pages: take_u64(bytes)?,
            quota: Some(take_u64(bytes)?).filter(|&quota| quota != u64::MAX),
            main: TableRecord::take(bytes)?,
            catalog: TreeRecord::take(bytes)?,
            freelist: TreeRecord::take(bytes)?,
            log: None,
            free_inline: Vec::new(),
        };
        if required & HAS_LOG != 0 {
            meta.log = Some(Log::take(bytes, identity.page_size, meta.end)?);
        }
        meta.free_inline = bytes.to_vec();
        let sound = meta.id <= CommitId::MAX
            && meta.synced_through <= meta.id
            && (identity.page_size.first_page()..=PageNo::LIMIT).contains(&meta.end)
            && meta.free_pages < meta.end.0 - meta.log_pages();
        sound.then_some(meta)
    }
}

impl Identity {
    /// That of a database which descends from no other.
    pub fn new(page_size: PageSize) -> Identity {
        Identity { uuid: random_id(), page_size }
    }

    /// A new identity for a copy, which is a database of its own.
    pub fn for_copy(self) -> Identity {
        self.keeping(ORIGIN_BITS)
    }

    /// A new identity for a file that carries this database on.
    pub fn for_successor(self) -> Identity {
        self.keeping(DATABASE_BITS)
    }

    fn keeping(self, bits: u32) -> Identity {
        Identity { uuid: self.uuid ^ random_id() >> bits, ..self }
    }

    pub fn has_origin_of(self, other: Identity) -> bool {
        (self.uuid ^ other.uuid).leading_zeros() >= ORIGIN_BITS
    }

    pub fn is_same_database(self, other: Identity) -> bool {
        (self.uuid ^ other.uuid).leading_zeros() >= DATABASE_BITS
    }

    /// The start of a file whose record will follow in its last page.
    pub fn streamed_file_header(self) -> Vec<u8> {
        let mut slot = Vec::new();
        encode_slot(&mut slot, self, IN_LAST_PAGE, HEADER_LEN, |_| {});
        file_header(self, slot)
    }
}

impl Slot {
    /// Fails only for an intact slot that this version must not read.
    pub fn decode(slot: &[u8]) -> Result<Slot> {
        if slot.iter().take(MAGIC.len()).all(|&byte| byte == 0) {
            return Ok(Slot::Blank);
        }
        if !slot.starts_with(&MAGIC) {
            return Ok(Slot::Foreign);
        }
        let Some(slot) = intact(slot) else { return Ok(Slot::Damaged) };
        let version = u32_at(slot, CHECKED_FROM).unwrap_or(0);
        if version != VERSION {
            let message =
                format!("format version {version} needs a newer release; this one reads version {VERSION}");
            return Err(ErrorKind::Unsupported(message).into());
        }
        Ok(match decode_header(slot) {
            None => Slot::Damaged,
            Some((identity, required @ (0 | HAS_LOG), body)) => {
                Meta::decode(identity, required, body).map_or(Slot::Damaged, |m| Slot::Record(m.into()))
            }
            Some((identity, IN_LAST_PAGE, _)) => Slot::InLastPage(identity),
            Some((_, features, _)) => {
                let unknown = features & !(IN_LAST_PAGE | HAS_LOG);
                let bit = if unknown == 0 { HAS_LOG } else { unknown }.trailing_zeros();
                return Err(ErrorKind::Unsupported(format!(
                    "required feature bit {bit} needs a newer release"
                ))
                .into());
            }
        })
    }
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    take(&mut bytes.get(at..)?).map(u32::from_le_bytes)
}

/// The written part of a slot, if its checksum holds.
fn intact(slot: &[u8]) -> Option<&[u8]> {
    let slot = slot.get(..u32_at(slot, 12)? as usize)?;
    (slot.len() > CHECKED_FROM && crc32fast::hash(&slot[CHECKED_FROM..]) == u32_at(slot, 8)?).then_some(slot)
}

/// Gives the identity, the required features and the rest.
fn decode_header(slot: &[u8]) -> Option<(Identity, u32, &[u8])> {
    let mut bytes = slot.get(CHECKED_FROM + 4..u32_at(slot, 12)? as usize)?;
    let [required, _optional, page_size] = [(); 3].map(|()| take(&mut bytes).map(u32::from_le_bytes));
    let page_size = PageSize::new(page_size? as usize).ok()?;
    let uuid = u128::from_le_bytes(take(&mut bytes)?);
    Some((Identity { uuid, page_size }, required?, bytes))
}

/// `body` writes every byte after the header, whatever `out` held.
#[inline]
fn encode_slot(
    out: &mut Vec<u8>,
    identity: Identity,
    required: u32,
    len: usize,
    body: impl FnOnce(&mut [u8]),
) {
    debug_assert!(len <= SLOT_SIZE);
    out.resize(len, 0);
    let (header, rest) = out.split_at_mut(HEADER_LEN);
    let room = &mut &mut *header;
    put(room, MAGIC);
    for word in [0, len as u32, VERSION, required, 0, identity.page_size.bytes() as u32] {
        put(room, word.to_le_bytes());
    }
    put(room, identity.uuid.to_le_bytes());
    body(rest);
    let sum = crc32fast::hash(&out[CHECKED_FROM..]);
    out[8..12].copy_from_slice(&sum.to_le_bytes());
}

fn file_header(identity: Identity, mut slot: Vec<u8>) -> Vec<u8> {
    slot.resize(SLOT_SIZE, 0);
    let mut header = slot.repeat(2);
    header.resize(identity.page_size.offset(identity.page_size.first_page()) as usize, 0);
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_the_buffer_held_shows_in_a_slot() {
        let mut meta = Meta::empty(Identity { uuid: 7, page_size: PageSize::DEFAULT }, 1, None);
        meta.free_inline = vec![1, 2, 3];
        let mut fresh = Vec::new();
        meta.encode(&mut fresh);
        assert!(matches!(Slot::decode(&fresh), Ok(Slot::Record(decoded)) if *decoded == meta));
        for len in [100, fresh.len(), 2 * SLOT_SIZE] {
            let mut used = vec![0xEE; len];
            meta.encode(&mut used);
            assert_eq!(used, fresh);
        }
    }
}
