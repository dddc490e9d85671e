//! The meta record, and the meta pages at the start of the file that hold it.

use super::bytes::{put, take, take_u64};
use super::{CodecNames, CommitId, PageNo, PageSize, TableRecord, TreeRecord, Wal};
use crate::error::{ErrorKind, Result};
use crate::os::random_id;

/// The distance between meta pages, whatever the page size.
pub const META_PAGE_SIZE: usize = 4096;
/// The bytes that the four meta pages take.
pub const META_PAGES_LEN: usize = 4 * META_PAGE_SIZE;

const MAGIC: [u8; 8] = *b"MDBXSTOR";
const VERSION: u32 = 1;
/// The checksum covers the bytes from here to the meta page's length.
const CHECKED_FROM: usize = 16;
/// The bytes of a meta page up to the end of its identity.
const HEADER_LEN: usize = 48;
/// The required feature bits that are known. The record is in the file's last page, or it names a WAL.
const IN_LAST_PAGE: u32 = 1;
const HAS_WAL: u32 = 2;
/// The WAL's records may share blocks and insert by rank. A WAL without this bit reads by the same rules.
const PACKED_WAL: u32 = HAS_WAL | 4;
/// The record names a snapshot tree.
const HAS_SNAPSHOTS: u32 = 8;
/// Tables may have the names of codecs, and the record has those of the main table.
const CODEC_NAMES: u32 = 16;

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
    /// Whether any table has, or once had, the names of codecs.
    pub has_codec_names: bool,
    pub catalog: TreeRecord,
    pub freelist: TreeRecord,
    pub wal: Option<Wal>,
    /// The tree that lists the named snapshots. Most files have none, and their records do not mention it.
    pub snapshots: TreeRecord,
    /// The part of the freelist that rides in the meta page.
    pub free_inline: Vec<u8>,
}

/// What a meta page was found to hold.
#[derive(Clone, Debug)]
pub enum MetaPage {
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
    /// The most bytes of a meta page before `free_inline`.
    pub const FIXED_LEN: usize = Meta::LEAST_LEN + Wal::LEN + TreeRecord::LEN + CodecNames::LEN;
    const LEAST_LEN: usize = 316;

    /// Where a meta page has the commit's id.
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
            has_codec_names: false,
            catalog: TreeRecord::default(),
            freelist: TreeRecord::default(),
            wal: None,
            snapshots: TreeRecord::default(),
            free_inline: Vec::new(),
        }
    }

    /// Whether both are commits of one file, between which no commit id was used twice.
    pub fn is_in_history_of(&self, other: &Meta) -> bool {
        (self.identity, self.lineage) == (other.identity, other.lineage)
    }

    /// The pages that hold data, the meta pages included.
    pub fn used_pages(&self) -> u64 {
        self.end.0.saturating_sub(self.free_pages + self.wal_pages())
    }

    /// One entry of the snapshot tree has the pins, and any other has snapshots.
    #[inline]
    pub fn has_snapshots(&self) -> bool {
        self.snapshots.entries() > 1
    }

    #[inline]
    pub fn has_only_deleted_snapshots(&self) -> bool {
        self.snapshots.entries() == 1
    }

    pub fn wal_pages(&self) -> u64 {
        self.wal.map_or(0, |wal| wal.pages)
    }

    /// Replaces `out` with the leading bytes of a meta page.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (mut required, mut len) = (0, Meta::LEAST_LEN + self.free_inline.len());
        if self.wal.is_some() {
            (required, len) = (PACKED_WAL, len + Wal::LEN);
        }
        if self.snapshots.depth > 0 {
            (required, len) = (required | HAS_SNAPSHOTS, len + TreeRecord::LEN);
        }
        debug_assert!(self.has_codec_names || !self.main.layout.codecs.is_set());
        if self.has_codec_names {
            (required, len) = (required | CODEC_NAMES, len + CodecNames::LEN);
        }
        encode_meta_page(out, self.identity, required, len, |body| {
            let (fixed, rest) = body.split_at_mut(Meta::LEAST_LEN - HEADER_LEN);
            let room = &mut &mut *fixed;
            put(room, self.lineage.to_le_bytes());
            put(room, self.id.0.to_le_bytes());
            put(room, self.synced_through.0.to_le_bytes());
            put(room, self.end.0.to_le_bytes());
            put(room, self.lowered_at.0.to_le_bytes());
            put(room, self.free_pages.to_le_bytes());
            put(room, self.quota.unwrap_or(u64::MAX).to_le_bytes());
            put(room, self.main.without_codecs());
            put(room, self.catalog.to_bytes());
            put(room, self.freelist.to_bytes());
            debug_assert!(room.is_empty());
            let room = &mut &mut *rest;
            self.wal.inspect(|wal| wal.encode(room));
            if self.snapshots.depth > 0 {
                put(room, self.snapshots.to_bytes());
            }
            if self.has_codec_names {
                self.main.layout.codecs.encode(room);
            }
            room.copy_from_slice(&self.free_inline);
        });
        debug_assert_eq!(out[Meta::ID_OFFSET..][..8], self.id.0.to_le_bytes());
    }

    /// The leading bytes of a meta page.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        bytes
    }

    /// The start of a file whose whole state is this record, up to the first data page.
    pub fn file_header(&self) -> Vec<u8> {
        file_header(self.identity, self.to_bytes())
    }

    /// Reads a meta page without checking its sum, for bytes that never left memory.
    pub fn decode_trusted(page: &[u8]) -> Option<Meta> {
        let (identity, required, body) = decode_header(page)?;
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
            has_codec_names: required & CODEC_NAMES != 0,
            catalog: TreeRecord::take(bytes)?,
            freelist: TreeRecord::take(bytes)?,
            wal: None,
            snapshots: TreeRecord::default(),
            free_inline: Vec::new(),
        };
        if required & HAS_WAL != 0 {
            meta.wal = Some(Wal::take(bytes, identity.page_size, meta.end)?);
        }
        if required & HAS_SNAPSHOTS != 0 {
            meta.snapshots = TreeRecord::take(bytes)?;
        }
        if meta.has_codec_names {
            meta.main.layout.codecs = CodecNames::take(bytes)?;
        }
        meta.free_inline = bytes.to_vec();
        let sound = meta.id <= CommitId::MAX
            && meta.synced_through <= meta.id
            && (identity.page_size.first_page()..=PageNo::LIMIT).contains(&meta.end)
            && meta.free_pages < meta.end.0 - meta.wal_pages();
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
        let mut page = Vec::new();
        encode_meta_page(&mut page, self, IN_LAST_PAGE, HEADER_LEN, |_| {});
        file_header(self, page)
    }
}

impl MetaPage {
    /// Fails only for an intact meta page that this version must not read.
    pub fn decode(page: &[u8]) -> Result<MetaPage> {
        if page.iter().take(MAGIC.len()).all(|&byte| byte == 0) {
            return Ok(MetaPage::Blank);
        }
        if !page.starts_with(&MAGIC) {
            return Ok(MetaPage::Foreign);
        }
        let Some(page) = intact(page) else { return Ok(MetaPage::Damaged) };
        let version = u32_at(page, CHECKED_FROM).unwrap_or(0);
        if version != VERSION {
            let message =
                format!("format version {version} needs a newer release; this one reads version {VERSION}");
            return Err(ErrorKind::Unsupported(message).into());
        }
        Ok(match decode_header(page) {
            None => MetaPage::Damaged,
            Some((identity, required, body))
                if matches!(required & !(HAS_SNAPSHOTS | CODEC_NAMES), 0 | HAS_WAL | PACKED_WAL) =>
            {
                Meta::decode(identity, required, body)
                    .map_or(MetaPage::Damaged, |m| MetaPage::Record(m.into()))
            }
            Some((identity, IN_LAST_PAGE, _)) => MetaPage::InLastPage(identity),
            Some((_, features, _)) => {
                let unknown = features & !(IN_LAST_PAGE | PACKED_WAL | HAS_SNAPSHOTS | CODEC_NAMES);
                let bit = if unknown == 0 { features & !IN_LAST_PAGE } else { unknown }.trailing_zeros();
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

/// The written part of a meta page, if its checksum holds.
fn intact(page: &[u8]) -> Option<&[u8]> {
    let page = page.get(..u32_at(page, 12)? as usize)?;
    (page.len() > CHECKED_FROM && crc32fast::hash(&page[CHECKED_FROM..]) == u32_at(page, 8)?).then_some(page)
}

/// Returns the identity, the required features and the rest.
fn decode_header(page: &[u8]) -> Option<(Identity, u32, &[u8])> {
    let mut bytes = page.get(CHECKED_FROM + 4..u32_at(page, 12)? as usize)?;
    let [required, _optional, page_size] = [(); 3].map(|()| take(&mut bytes).map(u32::from_le_bytes));
    let page_size = PageSize::new(page_size? as usize).ok()?;
    let uuid = u128::from_le_bytes(take(&mut bytes)?);
    Some((Identity { uuid, page_size }, required?, bytes))
}

/// `body` writes every byte after the header, whatever `out` held.
#[inline]
fn encode_meta_page(
    out: &mut Vec<u8>,
    identity: Identity,
    required: u32,
    len: usize,
    body: impl FnOnce(&mut [u8]),
) {
    debug_assert!(len <= META_PAGE_SIZE);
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

fn file_header(identity: Identity, mut page: Vec<u8>) -> Vec<u8> {
    page.resize(META_PAGE_SIZE, 0);
    let mut header = page.repeat(2);
    header.resize(identity.page_size.offset(identity.page_size.first_page()) as usize, 0);
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_the_buffer_held_shows_in_a_meta_page() {
        let mut meta = Meta::empty(Identity { uuid: 7, page_size: PageSize::DEFAULT }, 1, None);
        meta.free_inline = vec![1, 2, 3];
        let mut fresh = Vec::new();
        meta.encode(&mut fresh);
        assert!(matches!(MetaPage::decode(&fresh), Ok(MetaPage::Record(decoded)) if *decoded == meta));
        for len in [100, fresh.len(), 2 * META_PAGE_SIZE] {
            let mut used = vec![0xEE; len];
            meta.encode(&mut used);
            assert_eq!(used, fresh);
        }
    }
}
