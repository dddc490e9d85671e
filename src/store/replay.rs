//! Reading the WAL, and having its records replayed: into the file, or by a connection that may not write, into memory.
//!
//! While a replay is owed, the published head is the checkpoint. Openers read the log before they let the next one in,
//! and a writer replays it before that too. So nobody reads a WAL that a replay has released.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use super::opening::Opened;
use super::recovery::damaged_commit;
use super::slots::Slots;
use super::view::FileView;
use super::{Config, Store, Turn};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{Durable, Locks, Word};
use crate::os::{self, Overlay};
use crate::page::{CommitId, Meta, PageNo, PageSize, Records, Wal};
use crate::space::{Extent, Inline};
use crate::tree::Pages;

/// Makes the changes of these record bodies to a commit, writes their pages, and gives the result. It publishes
/// nothing, and its errors name the WAL by the page. The bodies that it has not taken if it fails are those after the one that it failed in.
pub type Replay = fn(Turn, Meta, PageNo, &mut std::slice::Iter<'_, Cow<'_, [u8]>>) -> Result<Meta>;

/// The commit that a connection which may not write shows while a replay is owed. Its readers pin the checkpoint.
#[derive(Default)]
pub struct Replayed {
    /// 0 if none was owed.
    id: CommitId,
    commit: Mutex<Option<(Meta, Pages)>>,
}

impl Replayed {
    #[inline]
    pub fn id(&self) -> CommitId {
        self.id
    }

    pub fn instead_of(&self, published: CommitId) -> Option<(Meta, Pages)> {
        (published < self.id).then(|| self.commit.lock().unwrap_or_else(PoisonError::into_inner).clone())?
    }
}

/// How far the records after a commit go.
#[derive(Clone, Copy)]
pub struct Reach {
    pub id: CommitId,
    /// The WAL's position after the last of them.
    pub position: u64,
    /// Where the next would start.
    pub page: PageNo,
    /// The newest commit of which the WAL holds any trace.
    pub newest: CommitId,
}

impl Store {
    /// Gives `None` if there is no WAL, or the file is too short for it.
    fn read_log(&self, meta: &Meta) -> Result<Option<(Wal, Vec<u8>)>> {
        let Some(wal) = meta.wal else { return Ok(None) };
        let (offset, len) = (self.page_size().offset(wal.start), self.page_size().span(wal.pages));
        if offset + len > self.file.len()? {
            return Ok(None);
        }
        let mut ring = vec![0; len as usize];
        self.file.read(offset, &mut ring)?;
        Ok(Some((wal, ring)))
    }

    pub(super) fn reach(&self, meta: &Meta) -> Result<Option<Reach>> {
        let Some((wal, ring)) = self.read_log(meta)? else { return Ok(None) };
        let mut records = Records::after(meta.id, wal, &ring);
        records.by_ref().for_each(drop);
        let position = records.wal.position;
        Ok(Some(Reach {
            id: records.id,
            position,
            page: wal.page_at(position, self.page_size()),
            newest: records.newest_header().unwrap_or_default(),
        }))
    }

    /// Whether the WAL leads past the published head.
    pub(super) fn is_replay_owed(&self) -> bool {
        self.board().get(Word::Owed) > self.board().head().id()
    }

    /// Replays the records after `base` up to commit `last`. With an error comes the
    /// commit before the one that failed.
    pub(super) fn replay(&self, base: &Meta, last: CommitId, turn: Turn) -> Result<Meta, (Error, CommitId)> {
        let broken = || (damaged_commit(base.wal.map_or(0, |wal| wal.start.0)), base.id);
        let (wal, ring) = self.read_log(base).map_err(|error| (error, base.id))?.ok_or_else(broken)?;
        let mut records = Records::after(base.id, wal, &ring);
        let bodies: Vec<_> = records.by_ref().take((last.0 - base.id.0) as usize).collect();
        if records.id != last {
            return Err(broken());
        }
        // It is one transaction, and takes the last id.
        let mut start = Meta { id: CommitId(last.0 - 1), wal: Some(records.wal), ..base.clone() };
        let (mut needed, mut spare) = (Vec::new(), Vec::new());
        if !turn.config.read_only {
            // A replay into the file releases the WAL. The pages that hold none of these records are free from the start,
            // which is often all the room that it needs on a full disk.
            (needed, spare) = split_ring(wal, records.wal.position, self.page_size());
            start.wal = None;
        }
        let mut left = bodies.iter();
        let replayed = Inline::add_free(&mut start, &spare).and_then(|()| {
            let mut replayed = (self.replay)(turn, start, wal.start, &mut left)?;
            Inline::add_free(&mut replayed, &needed).map(|()| replayed)
        });
        replayed.map_err(|error| (error, CommitId(last.0 - 1 - left.len() as u64).max(base.id)))
    }

    /// Does a replay that is owed in memory. A rescue makes do with the records before one that meets damage.
    pub(super) fn replay_privately(&mut self) -> Result<()> {
        if !self.is_replay_owed() {
            return Ok(());
        }
        let (base, mut last) = (self.head()?, CommitId(self.board().get(Word::Owed)));
        let (size, most_room) = (self.page_size(), os::address_limit() / 4);
        // As a rule each page is copied twice at most, and entries take less room in the WAL than in pages.
        let mut room =
            (2 * size.offset(base.end) + 16 * size.span(base.wal_pages()).max(1 << 20)).min(most_room);
        let mut has_failed = false;
        // The image takes its place, and the address space may not hold both.
        self.forget_map();
        while last > base.id {
            let shadow = self.shadow(&base, room)?;
            let was_granted = shadow.board().get(Word::FileLen) >= size.offset(base.end) + room;
            match self.replay(&base, last, Turn::alone(&shadow)) {
                // But a few bytes of the WAL can give an empty table a whole page.
                Err((error, _))
                    if error.os_code() == os::out_of_memory().raw_os_error()
                        && was_granted
                        && room < most_room =>
                {
                    room = room.saturating_mul(8).min(most_room);
                }
                Ok(meta) => {
                    let pages = shadow.pages(meta.end)?;
                    self.replayed = Replayed { id: last, commit: Mutex::new(Some((meta, pages))) };
                    break;
                }
                Err((error, whole))
                    if self.config.rescue && matches!(error.kind(), ErrorKind::Damaged { .. }) =>
                {
                    // Damage that only the end of a replay meets would be met again and again.
                    last = if has_failed { whole.min(CommitId(base.id.0.midpoint(last.0))) } else { whole };
                    has_failed = true;
                }
                Err((error, _)) => return Err(error),
            }
        }
        self.recovery.iter_mut().for_each(|recovery| recovery.stop_at(last));
        Ok(())
    }

    /// A store at `base` whose writes stay in this process's memory, and that can grow by `room` bytes.
    fn shadow(&self, base: &Meta, room: u64) -> Result<Arc<Store>> {
        let size = self.page_size();
        let len = size.offset(base.end);
        let overlay = Overlay::new(self.file.as_file(), os::saturate(len), os::saturate(room), size.bytes())?;
        let map = overlay.mapping().clone();
        let (location, real_path) = (self.location.clone(), self.real_path.clone());
        let opened =
            Opened { file: self.file.behind(Arc::new(overlay)), id: self.file_id, location, real_path };
        let config = Config { read_only: true, ..self.config.clone() };
        let mut shadow = Store::new(opened, config, self.identity, Locks::loose()?, self.replay);
        let board = shadow.board();
        board.set(Word::FileLen, map.len() as u64);
        board.set_durable(Durable { id: base.id.0, slot: 0 });
        board.set(Word::Fallback, base.id.0);
        shadow.publish(base);
        *shadow.view.get_mut() = FileView::fixed(map);
        Ok(Arc::new(shadow))
    }

    /// What a reader who has pinned `published` is to see, if not that. Once nobody needs it, it is dropped.
    #[inline]
    pub(super) fn replayed_instead_of(&self, published: CommitId) -> Option<(Meta, Pages)> {
        let Replayed { id, commit } = &self.replayed;
        if id.0 > 0 && published >= *id {
            let mut commit = commit.lock().unwrap_or_else(PoisonError::into_inner);
            let needs_it = |reader: super::Reader| reader.owner == self.locks.owner() && reader.id < id.0;
            commit.take_if(|_| !self.board().readers().any(needs_it));
        }
        self.replayed.instead_of(published)
    }

    /// Verifies the records that lead from the last checkpoint to a commit, unless a later one has made them needless.
    pub fn check_wal(&self, meta: &Meta) -> Result<()> {
        self.refuse_damaged_commit()?;
        let (Some(wal), durable) = (meta.wal, self.board().durable()) else { return Ok(()) };
        let is_same = |other: &Meta| other.wal.is_some_and(|other| other.salt == wal.salt);
        // A writer can tear a look at the slots.
        let checkpoint =
            Slots::read(&self.file).ok().and_then(|mut slots| slots.records[durable.slot].take());
        let Some(checkpoint) = checkpoint.filter(is_same) else { return Ok(()) };
        let reach = self.reach(&checkpoint)?.filter(|reach| reach.position < wal.position);
        match reach {
            Some(reach) if self.board().durable() == durable && is_same(&self.head()?) => {
                Err(Error::damaged(reach.page.0, "the log record that starts there is not whole"))
            }
            _ => Ok(()),
        }
    }
}

/// Divides a WAL's pages into those that hold the records from its position up to `end`, and the others.
fn split_ring(wal: Wal, end: u64, size: PageSize) -> (Vec<Extent>, Vec<Extent>) {
    let first = wal.position / size.span(1);
    let needed = (size.pages_for(end) - first).min(wal.pages);
    let stretch = |from: u64, pages: u64| {
        let offset = from % wal.pages;
        let before_the_end = pages.min(wal.pages - offset);
        let parts = [(offset, before_the_end), (0, pages - before_the_end)];
        let parts = parts.into_iter().filter(|&(_, len)| len > 0);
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
            let (needed, spare) = split_ring(wal, to_block << 12, size);
            [needed, spare].map(|list| Vec::from_iter(list.iter().map(|extent| (extent.start.0, extent.len))))
        };
        assert_eq!(split(0, 1), [vec![(10, 1)], vec![(11, 3)]]);
        assert_eq!(split(7, 9), [vec![(11, 2)], vec![(13, 1), (10, 1)]]);
        assert_eq!(split(31, 33), [vec![(13, 1), (10, 1)], vec![(11, 2)]]);
        assert_eq!(split(5, 21), [vec![(11, 3), (10, 1)], vec![]]);
    }
}
