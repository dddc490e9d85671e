//! The four meta pages of a data file: 0 and 1 are durable, 2 and 3 volatile.

use crate::error::{Error, ErrorKind, Result};
use crate::os::{DataFile, Mapping};
use crate::page::{
    CommitId, Identity, LMDB_MAGIC, LMDB_MAGIC_OFFSETS, META_PAGE_SIZE, META_PAGES_LEN, Meta, MetaPage,
    is_libmdbx,
};

pub const DURABLE: [usize; 2] = [0, 1];
pub const VOLATILE: [usize; 2] = [2, 3];

/// The slots as they were read at one moment.
pub struct Slots {
    pub identity: Identity,
    pub records: [Option<Meta>; 4],
    /// Slots that hold something, but no record.
    pub damaged: usize,
    /// Some record was found through the file's last page.
    pub streamed: bool,
    pub stamp: Stamp,
}

/// Enough of each slot to tell that it was written: its magic, its checksum and length, and its commit's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp([[[u8; 8]; 3]; 4]);

impl Stamp {
    fn of(word_at: impl Fn(usize) -> [u8; 8]) -> Stamp {
        Stamp(std::array::from_fn(|slot| {
            [0, 8, Meta::ID_OFFSET].map(|at| word_at(slot * META_PAGE_SIZE + at))
        }))
    }

    /// The file must have all the slots.
    pub fn in_map(map: &Mapping) -> Stamp {
        Stamp::of(|offset| map.word(offset))
    }

    /// It is never 0.
    pub fn digest(self) -> u64 {
        twox_hash::XxHash3_64::oneshot(self.0.as_flattened().as_flattened()) | 1
    }

    /// Whether a slot of this commit has this checksum and length, which are the second word of a record.
    #[inline]
    pub fn has(self, id: CommitId, sum: [u8; 8]) -> bool {
        self.0.iter().any(|slot| slot[1..] == [sum, id.0.to_le_bytes()])
    }

    /// The greatest id, whether or not its slot is intact.
    pub fn newest(self) -> CommitId {
        CommitId(self.0.into_iter().map(|[_, _, id]| u64::from_le_bytes(id)).fold(0, u64::max))
    }
}

impl Slots {
    /// Fails, naming what the file is, unless a synced meta page is intact. No crash can tear both.
    pub fn read(file: &DataFile) -> Result<Slots> {
        let mut bytes = vec![0; META_PAGES_LEN];
        file.read(0, &mut bytes)?;
        let slots: Vec<_> = bytes.chunks(META_PAGE_SIZE).map(MetaPage::decode).collect::<Result<_>>()?;
        let mut records = [const { None }; 4];
        for (record, slot) in records.iter_mut().zip(&slots) {
            *record = match slot {
                MetaPage::Record(meta) => Some(Meta::clone(meta)),
                MetaPage::InLastPage(identity) => last_page(file, *identity)?,
                _ => None,
            };
        }
        let streamed = slots.iter().any(|slot| matches!(slot, MetaPage::InLastPage(_)));
        let Some(identity) = records[..2].iter().flatten().next().map(|meta| meta.identity) else {
            return Err(match slots.iter().all(|slot| matches!(slot, MetaPage::Blank | MetaPage::Foreign)) {
                true => identify_foreign(&bytes),
                false if streamed => Error::damaged(0, "the file is a copy that was cut short"),
                false => Error::damaged(0, "neither durable meta slot is intact"),
            });
        };
        if records[1].as_ref().is_some_and(|meta| meta.identity != identity) {
            // A wrong guess would have recovery overwrite the right one.
            return Err(Error::damaged(0, "the two durable meta slots belong to different databases"));
        }
        records.iter_mut().for_each(|record| drop(record.take_if(|meta| meta.identity != identity)));
        let is_damaged = |&i: &usize| {
            records[i].is_none() && (DURABLE.contains(&i) || !matches!(slots[i], MetaPage::Blank))
        };
        let stamp = Stamp::of(|offset| bytes.as_chunks().0[offset / 8]);
        Ok(Slots { identity, damaged: (0..4).filter(is_damaged).count(), records, streamed, stamp })
    }

    /// A writer can tear one look at them.
    pub fn read_beside_writer(file: &DataFile) -> Result<Slots> {
        Slots::read(file).or_else(|_| Slots::read(file))
    }

    /// The slots whose commits recovery may choose. There is at least one. Older commits had lost their pins.
    pub fn candidates(&self) -> impl Iterator<Item = (usize, &Meta)> {
        let synced = self.records.iter().flatten().map(|meta| meta.synced_through).max();
        let oldest = synced.max(self.oldest_durable());
        let records = self.records.iter().enumerate().filter_map(|(slot, meta)| Some((slot, meta.as_ref()?)));
        records.filter(move |(_, meta)| Some(meta.id) >= oldest)
    }

    /// Whether both synced meta pages hold the newest commit as synced through itself, and no slot names a WAL.
    pub fn are_sealed(&self) -> bool {
        let [Some(first), Some(second), ..] = &self.records else { return false };
        first == second
            && self.records.iter().flatten().all(|meta| meta.id <= first.synced_through && meta.wal.is_none())
    }

    pub fn oldest_durable(&self) -> Option<CommitId> {
        self.records[..2].iter().flatten().map(|meta| meta.id).min()
    }

    /// Whether a synced meta page holds a later commit, or is damaged and may have.
    pub fn may_have_durable_after(&self, id: CommitId) -> bool {
        self.records[..2].iter().any(|record| record.as_ref().is_none_or(|meta| meta.id > id))
    }

    /// Whether any of them names a WAL. Others may be writing them meanwhile.
    pub fn name_a_log(file: &DataFile) -> Result<bool> {
        let mut bytes = vec![0; META_PAGES_LEN];
        file.read(0, &mut bytes)?;
        let names_a_wal =
            |slot| matches!(MetaPage::decode(slot), Ok(MetaPage::Record(meta)) if meta.wal.is_some());
        Ok(bytes.chunks(META_PAGE_SIZE).any(names_a_wal))
    }

    pub fn holds(&self, slot: usize, id: CommitId) -> bool {
        self.records[slot].as_ref().is_some_and(|meta| meta.id == id)
    }
}

fn last_page(file: &DataFile, identity: Identity) -> Result<Option<Meta>> {
    let mut bytes = vec![0; META_PAGE_SIZE];
    file.read(file.len()?.saturating_sub(identity.page_size.span(1)), &mut bytes)?;
    Ok(match MetaPage::decode(&bytes) {
        Ok(MetaPage::Record(meta)) if meta.identity == identity => Some(*meta),
        _ => None,
    })
}

fn identify_foreign(start: &[u8]) -> Error {
    let has_lmdb_magic = |at: usize| {
        [LMDB_MAGIC.to_le_bytes(), LMDB_MAGIC.to_be_bytes()]
            .iter()
            .any(|magic| start[at..].starts_with(magic))
    };
    if LMDB_MAGIC_OFFSETS.into_iter().any(has_lmdb_magic) {
        ErrorKind::LmdbDatabase.into()
    } else if is_libmdbx(start) {
        ErrorKind::Unsupported(
            "this is a libmdbx database; move its data with mdbx_dump and mdbx-load".into(),
        )
        .into()
    } else {
        ErrorKind::NotADatabase.into()
    }
}

pub fn offset(slot: usize) -> u64 {
    (slot * META_PAGE_SIZE) as u64
}

pub fn write(file: &DataFile, slot: usize, bytes: &[u8]) -> std::io::Result<()> {
    file.write(offset(slot), bytes)
}

pub fn blank_volatile(file: &DataFile) -> std::io::Result<()> {
    VOLATILE.into_iter().try_for_each(|slot| write(file, slot, &[0; META_PAGE_SIZE]))
}

/// Writes a slot through the writable map, if there is one. A process that is killed meanwhile leaves it blank
/// and not torn, since the magic goes first and comes back last.
pub fn overwrite(map: &Mapping, slot: usize, bytes: &[u8]) -> bool {
    let (start, (magic, rest)) = (slot * META_PAGE_SIZE, bytes.split_at(8));
    let write =
        |offset, bytes: &[u8]| map.overwrite(offset, bytes.len(), |to| to.copy_from_slice(bytes)).is_some();
    write(start, &[0; 8]) && write(start + magic.len(), rest) && write(start, magic)
}
