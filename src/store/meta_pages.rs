//! The four meta pages of a data file: 0 and 1 are the synced ones, and 2 and 3 the unsynced.

use crate::error::{Error, ErrorKind, Result};
use crate::lock::Checkpoint;
use crate::os::{self, DataFile, Mapping};
use crate::page::{
    CommitId, Identity, LMDB_MAGIC, LMDB_MAGIC_OFFSETS, META_PAGE_SIZE, META_PAGES_LEN, Meta, MetaPage,
    is_libmdbx,
};
use crate::wal::Receipt;

pub const SYNCED: [usize; 2] = [0, 1];
pub const UNSYNCED: [usize; 2] = [2, 3];
/// The WAL's receipt lies at the end of the last meta page, which no record reaches.
pub const RECEIPT_OFFSET: u64 = (META_PAGES_LEN - size_of::<Receipt>()) as u64;

/// The meta pages as they were read at one moment.
pub struct MetaPages {
    pub identity: Identity,
    pub records: [Option<Meta>; 4],
    /// Meta pages that hold something, but no record.
    pub damaged: usize,
    /// Some record was found through the file's last page.
    pub is_streamed: bool,
    pub stamp: Stamp,
    pub receipt: Receipt,
}

/// Enough of each meta page to tell that it was written: its magic, its checksum and length, and its commit's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp([[[u8; 8]; 3]; 4]);

impl Stamp {
    fn of(word_at: impl Fn(usize) -> [u8; 8]) -> Stamp {
        Stamp(std::array::from_fn(|page| {
            [0, 8, Meta::ID_OFFSET].map(|at| word_at(page * META_PAGE_SIZE + at))
        }))
    }

    /// The file must have all the pages.
    pub fn in_map(map: &Mapping) -> Stamp {
        Stamp::of(|offset| map.word(offset))
    }

    pub fn read(file: &DataFile) -> std::io::Result<Stamp> {
        let mut bytes = [0; META_PAGES_LEN];
        file.read(0, &mut bytes).map(|()| Stamp::of(|offset| bytes.as_chunks().0[offset / 8]))
    }

    /// It is never 0.
    pub fn digest(self) -> u64 {
        twox_hash::XxHash3_64::oneshot(self.0.as_flattened().as_flattened()) | 1
    }

    /// Whether a meta page of this commit has this checksum and length, which are the second word of a record.
    #[inline]
    pub fn has(self, id: CommitId, sum: [u8; 8]) -> bool {
        self.0.iter().any(|page| page[1..] == [sum, id.0.to_le_bytes()])
    }

    /// The greatest id, whether or not its meta page is intact.
    pub fn newest(self) -> CommitId {
        CommitId(self.0.into_iter().map(|[_, _, id]| u64::from_le_bytes(id)).fold(0, u64::max))
    }
}

impl MetaPages {
    /// Fails, naming what the file is, unless a synced meta page is intact. No crash can tear both.
    pub fn read(file: &DataFile) -> Result<MetaPages> {
        let mut bytes = vec![0; META_PAGES_LEN];
        file.read(0, &mut bytes)?;
        let pages: Vec<_> = bytes.chunks(META_PAGE_SIZE).map(MetaPage::decode).collect::<Result<_>>()?;
        let mut records = [const { None }; 4];
        for (record, page) in records.iter_mut().zip(&pages) {
            *record = match page {
                MetaPage::Record(meta) => Some(Meta::clone(meta)),
                MetaPage::InLastPage(identity) => last_page(file, *identity)?,
                _ => None,
            };
        }
        let is_streamed = pages.iter().any(|page| matches!(page, MetaPage::InLastPage(_)));
        let Some(identity) = records[..2].iter().flatten().next().map(|meta| meta.identity) else {
            return Err(match pages.iter().all(|page| matches!(page, MetaPage::Blank | MetaPage::Foreign)) {
                true => identify_foreign(&bytes),
                false if is_streamed => Error::damaged(0, "the file is a copy that was cut short"),
                false => Error::damaged(0, "neither synced meta page is intact"),
            });
        };
        if records[1].as_ref().is_some_and(|meta| meta.identity != identity) {
            // A wrong guess would have recovery overwrite the right one.
            return Err(Error::damaged(0, "the two synced meta pages belong to different databases"));
        }
        records.iter_mut().for_each(|record| drop(record.take_if(|meta| meta.identity != identity)));
        let is_damaged = |&i: &usize| {
            records[i].is_none() && (SYNCED.contains(&i) || !matches!(pages[i], MetaPage::Blank))
        };
        let stamp = Stamp::of(|offset| bytes.as_chunks().0[offset / 8]);
        let receipt = *bytes.last_chunk().expect("the meta pages are longer");
        Ok(MetaPages {
            identity,
            receipt,
            damaged: (0..4).filter(is_damaged).count(),
            records,
            is_streamed,
            stamp,
        })
    }

    /// Like [`read`](Self::read), but tries twice, since a running writer can tear one reading.
    pub fn read_beside_writer(file: &DataFile) -> Result<MetaPages> {
        MetaPages::read(file).or_else(|_| MetaPages::read(file))
    }

    /// The meta pages whose commits recovery may choose. There is at least one. Older commits had lost their pins.
    pub fn candidates(&self) -> impl Iterator<Item = &Meta> {
        let oldest = self.all().map(|meta| meta.synced_through).max().max(self.oldest_synced());
        self.all().filter(move |meta| Some(meta.id) >= oldest)
    }

    /// Whether both synced meta pages hold the newest commit as synced through itself, and no meta page names a WAL.
    pub fn are_clean(&self) -> bool {
        let [Some(first), Some(second), ..] = &self.records else { return false };
        first == second && self.all().all(|meta| meta.id <= first.synced_through && meta.wal.is_none())
    }

    pub fn oldest_synced(&self) -> Option<CommitId> {
        self.synced().map(|meta| meta.id).min()
    }

    /// Whether a synced meta page holds a later commit, or is damaged and may have.
    pub fn may_have_synced_after(&self, id: CommitId) -> bool {
        self.records[..2].iter().any(|record| record.as_ref().is_none_or(|meta| meta.id > id))
    }

    /// Whether any of them has a feature bit that a closed file should not need: that of a WAL, or of a snapshot tree if the
    /// `head` has none. Others may be writing them meanwhile.
    pub fn have_needless_features(file: &DataFile, head: &Meta) -> Result<bool> {
        let mut bytes = vec![0; META_PAGES_LEN];
        file.read(0, &mut bytes)?;
        let has_one =
            |meta: &Meta| meta.wal.is_some() || meta.snapshots.depth > 0 && head.snapshots.depth == 0;
        Ok(bytes
            .chunks(META_PAGE_SIZE)
            .any(|page| matches!(MetaPage::decode(page), Ok(MetaPage::Record(meta)) if has_one(&meta))))
    }

    /// Whether the checkpoint's commit is in the checkpoint's page.
    pub fn holds(&self, checkpoint: Checkpoint) -> bool {
        self.records[checkpoint.page].as_ref().is_some_and(|meta| meta.id.0 == checkpoint.id)
    }

    /// The records of all pages that are intact.
    pub fn all(&self) -> impl Iterator<Item = &Meta> {
        self.records.iter().flatten()
    }

    /// The records of the synced meta pages that are intact.
    pub fn synced(&self) -> impl Iterator<Item = &Meta> {
        self.records[..2].iter().flatten()
    }

    #[cfg(test)]
    pub fn of_records(records: [Option<Meta>; 4], damaged: usize) -> MetaPages {
        let identity = records.iter().flatten().next().unwrap().identity;
        MetaPages {
            identity,
            records,
            damaged,
            is_streamed: false,
            receipt: Receipt::default(),
            stamp: Stamp::of(|_| [0; 8]),
        }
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

pub fn offset(page: usize) -> u64 {
    (page * META_PAGE_SIZE) as u64
}

/// Zeroes the two unsynced meta pages.
///
/// A page that is a hole is blank already, and writing it could fail on a full disk.
pub fn blank_unsynced(file: &DataFile) -> std::io::Result<()> {
    let holes = os::holes(file.as_file(), META_PAGES_LEN as u64)?;
    let is_hole = |start: &u64| {
        holes.iter().any(|hole| hole.start <= *start && start + META_PAGE_SIZE as u64 <= hole.end)
    };
    UNSYNCED
        .map(offset)
        .into_iter()
        .filter(|start| !is_hole(start))
        .try_for_each(|start| file.write(start, &[0; META_PAGE_SIZE]))
}

/// Writes a byte that means nothing to a meta page that may be written. Programs that watch the file then hear of a change
/// after a commit's publication, when reading shows it.
pub fn touch(file: &DataFile, page: usize) {
    let spare = offset(page + 1) - size_of::<Receipt>() as u64 - 1;
    let _ = os::write_all_at(file.as_file(), spare, &[0]);
}
