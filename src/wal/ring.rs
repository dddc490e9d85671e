//! Reading a WAL back, from the position of one commit on.

use std::borrow::Cow;

use super::record::{Receipt, Records};
use crate::error::Result;
use crate::os::{Buffer, DataFile};
use crate::page::{CommitId, Meta, PageNo, PageSize, Wal};
use crate::space::Extent;

/// All the bytes of a WAL, and the commit whose successors are wanted.
pub struct Ring {
    bytes: Buffer,
    wal: Wal,
    base: CommitId,
    page_size: PageSize,
}

/// How far the records after a commit go.
#[derive(Clone, Copy)]
pub struct Reach {
    /// The commit of the last record that is whole, and that the ones before it lead to.
    pub last: CommitId,
    /// The page in which the next record would start.
    pub next_page: PageNo,
    /// The newest commit of which the WAL holds any header, if that is a later one.
    pub newest_trace: CommitId,
    /// A commit that was on disk, by the word of a later header or of the receipt.
    pub acknowledged: CommitId,
}

impl Ring {
    /// Returns `None` if the commit names no WAL, or the file is too short for it. The bytes of `known` serve if they are this WAL's.
    pub fn read(file: &DataFile, meta: &Meta, known: Option<Ring>) -> Result<Option<Ring>> {
        let (Some(wal), page_size) = (meta.wal, meta.identity.page_size) else { return Ok(None) };
        let range = wal.bytes(page_size);
        if let Some(known) = known.filter(|known| known.wal.bytes(page_size) == range) {
            return Ok(Some(Ring { wal, base: meta.id, ..known }));
        }
        if range.end > file.len()? {
            return Ok(None);
        }
        let mut bytes = Buffer::zeroed((range.end - range.start) as usize)?;
        file.read(range.start, &mut bytes)?;
        Ok(Some(Ring { bytes, wal, base: meta.id, page_size }))
    }

    pub fn start(&self) -> PageNo {
        self.wal.start
    }

    fn past_the_records(&self) -> Records<'_> {
        let mut records = Records::after(self.base, self.wal, &self.bytes);
        records.by_ref().for_each(drop);
        records
    }

    /// The last commit that the records lead to, and the page in which the next would start.
    pub fn end(&self) -> (CommitId, PageNo) {
        let records = self.past_the_records();
        (records.id, self.wal.page_at(records.next_position(), self.page_size))
    }

    pub fn reach(&self, receipt: Receipt) -> Reach {
        let records = self.past_the_records();
        let traces = records.traces();
        Reach {
            last: records.id,
            next_page: self.wal.page_at(records.next_position(), self.page_size),
            newest_trace: traces.newest,
            acknowledged: traces.durable.max(self.wal.read_receipt(receipt).unwrap_or_default()),
        }
    }

    /// Returns the bodies of the records up to commit `last`, which is within reach, and the WAL as of that commit.
    pub fn bodies_up_to(&self, last: CommitId) -> (Vec<Cow<'_, [u8]>>, Wal) {
        let mut records = Records::after(self.base, self.wal, &self.bytes);
        let bodies = records.by_ref().take((last.0 - self.base.0) as usize).collect();
        debug_assert_eq!(records.id, last);
        (bodies, records.wal)
    }

    /// Divides the WAL's pages into those that hold the records up to commit `last`, and the others.
    pub fn split_at(&self, last: CommitId) -> (Vec<Extent>, Vec<Extent>) {
        split(self.wal, self.bodies_up_to(last).1.position, self.page_size)
    }
}

/// Whether a whole record follows commit `id`, as of which the WAL is `wal`. It reads nothing else of the ring.
pub fn has_next_record(file: &DataFile, wal: &Wal, id: CommitId, size: PageSize) -> std::io::Result<bool> {
    let (ring, failure) = (wal.bytes(size), std::cell::Cell::new(None));
    let read = |position: u64, len: usize| {
        let (mut bytes, offset) = (vec![0; len], ring.start + position % size.span(wal.pages));
        let (first, wrapped) = bytes.split_at_mut(len.min((ring.end - offset) as usize));
        if let Err(error) = file.read(offset, first).and_then(|()| file.read(ring.start, wrapped)) {
            failure.set(Some(error));
        }
        Cow::Owned(bytes)
    };
    let is_whole = wal.next_record(id, wal.position + size.span(wal.pages), read).is_some();
    failure.into_inner().map_or(Ok(is_whole), Err)
}

fn split(wal: Wal, end: u64, size: PageSize) -> (Vec<Extent>, Vec<Extent>) {
    let first = wal.position / size.span(1);
    let needed = (size.pages_for(end) - first).min(wal.pages);
    let stretch = |from: u64, pages: u64| {
        let offset = from % wal.pages;
        let before_the_end = pages.min(wal.pages - offset);
        let parts =
            [(offset, before_the_end), (0, pages - before_the_end)].into_iter().filter(|&(_, len)| len > 0);
        parts.map(|(offset, len)| Extent { start: wal.start.plus(offset), len }).collect()
    };
    (stretch(first, needed), stretch(first + needed, wal.pages - needed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_of_a_ring_are_needed_if_any_record_touches_them() {
        let size = PageSize::new(16 << 10).unwrap();
        let split = |from_block: u64, to_block: u64| {
            let wal = Wal { position: from_block << 12, ..Wal::new(PageNo(10), 4, 0) };
            let (needed, spare) = split(wal, to_block << 12, size);
            [needed, spare].map(|list| Vec::from_iter(list.iter().map(|extent| (extent.start.0, extent.len))))
        };
        assert_eq!(split(0, 1), [vec![(10, 1)], vec![(11, 3)]]);
        assert_eq!(split(7, 9), [vec![(11, 2)], vec![(13, 1), (10, 1)]]);
        assert_eq!(split(31, 33), [vec![(13, 1), (10, 1)], vec![(11, 2)]]);
        assert_eq!(split(5, 21), [vec![(11, 3), (10, 1)], vec![]]);
    }
}
