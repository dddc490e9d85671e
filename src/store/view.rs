//! The map of the data file, and the pages that it gives to a commit.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{Slots, Stamp};
use super::{Access, Store};
use crate::error::{ErrorKind, Result};
use crate::lock::Flag;
use crate::os::{self, Generation, Mapping, SharedFlag};
use crate::page::{CommitId, META_PAGES_LEN, Meta, PageNo};
use crate::tree::{Pages, Trust};

/// A file below this size is never taken to be larger than memory.
const ALWAYS_CACHED: u64 = 16 << 20;
/// The bytes to map after a file's end, at least.
const LEAST_ROOM: u64 = 128 << 10;
/// Up to this length, a reader's first map is of the kind that is quickest to make, and is replaced if the file grows.
const SHORT: u64 = 64 << 20;

#[derive(Default)]
pub struct FileView {
    /// It grows in place as a rule. If not, snapshots keep the older one alive, so a borrowed slice never moves.
    map: Option<Arc<Mapping>>,
    /// The file was once seen to be this long. It shrinks only past every pin (invariant 2).
    seen_len: u64,
    memory: Option<u64>,
    random: bool,
}

impl FileView {
    /// For a map that stands in for the file, and is never replaced.
    pub fn fixed(map: Arc<Mapping>) -> FileView {
        FileView { seen_len: map.len() as u64, map: Some(map), ..FileView::default() }
    }

    /// The same map with its tags, for a store of the same file that knows nothing of its length yet.
    pub fn for_successor(&self) -> FileView {
        FileView { map: self.map.clone(), seen_len: 0, ..*self }
    }
}

impl Store {
    pub fn writer_pages(&self, end: PageNo) -> Result<Pages> {
        self.pages(end).map(Pages::for_writer)
    }

    /// The pages below `end`, or those that the file has if it is shorter.
    pub fn pages(&self, end: PageNo) -> Result<Pages> {
        let (size, mut view) = (self.page_size(), self.view.lock());
        if size.offset(end) > view.seen_len {
            view.seen_len = self.file.len()?;
        }
        let end = end.min(PageNo(view.seen_len / size.span(1)));
        let len = size.offset(end);
        let map = self.cover(&mut view, len)?;
        if !view.random && self.wants_random(&mut view, len) {
            map.expect_random_reads();
            view.random = true;
        }
        // A child shares an unlocked reader's lock, and whoever does their own locking answers for a child too.
        let generation = if self.config.is_guest() || self.config.unlocked {
            Generation::ANY
        } else {
            Generation::current()
        };
        let trust = Trust::new(self.config.verify, SharedFlag::new(&self.board().0, Flag::Poisoned as usize));
        Ok(Pages::trusting(map, size, end, trust, view.random).usable_in(generation))
    }

    #[inline]
    fn wants_random(&self, view: &mut FileView, len: u64) -> bool {
        match self.config.access {
            Access::Auto => {
                len > ALWAYS_CACHED && len > *view.memory.get_or_insert_with(os::available_memory)
            }
            access => access == Access::Random,
        }
    }

    /// The pages of a commit that is in a slot.
    #[inline]
    pub(super) fn pages_of(&self, meta: &Meta) -> Result<Pages> {
        let pages = self.pages(meta.end)?;
        if meta.id > self.expected_in_map() {
            self.refuse_stale_map(meta.id)?;
        }
        Ok(pages)
    }

    /// It goes once no snapshot has it.
    pub(super) fn forget_map(&self) {
        self.view.lock().map = None;
    }

    /// A map of the first `len` bytes, if the file has them.
    pub(super) fn map_of(&self, len: u64) -> Result<Option<Arc<Mapping>>> {
        let mut view = self.view.lock();
        if len > view.seen_len {
            view.seen_len = self.file.len()?;
        }
        Ok((len <= view.seen_len).then(|| self.cover(&mut view, len)).transpose()?)
    }

    /// For a file that is about to be this long. The image that a reader replays into cannot grow.
    pub(super) fn map_up_to(&self, len: u64) -> io::Result<()> {
        if self.config.read_only || !os::MAPS_IGNORE_LENGTH {
            Ok(())
        } else {
            self.cover(&mut self.view.lock(), len).map(drop)
        }
    }

    #[inline]
    fn cover(&self, view: &mut FileView, len: u64) -> io::Result<Arc<Mapping>> {
        match &view.map {
            Some(map) if map.len() as u64 >= len => Ok(map.clone()),
            _ => self.enlarge(view, len),
        }
    }

    /// The room after the end is as much again as the file, but little of the process's limit, and little past the quota.
    #[cold]
    fn enlarge(&self, view: &mut FileView, len: u64) -> io::Result<Arc<Mapping>> {
        let (file, page_size, limit) = (self.file.as_file(), self.page_size().bytes(), os::address_limit());
        let within_quota =
            self.ledger.quota().map_or(u64::MAX, |quota| quota.saturating_sub(len).max(len / 8));
        let roomy = os::saturate(len + len.min(within_quota).max(LEAST_ROOM).min(limit / 64));
        let has_writable = self.config.write_map && !self.config.read_only && roomy as u64 <= limit / 8;
        let grows = |map: &&Arc<Mapping>| {
            [roomy, os::saturate(len)].iter().any(|&len| map.extend(file, len, has_writable))
        };
        view.random = false;
        if let Some(map) = view.map.as_ref().filter(grows) {
            return Ok(map.clone());
        }
        let map = if view.map.is_none() && self.config.read_only && len <= SHORT.min(limit / 64) {
            Mapping::new(file, os::saturate(len), page_size)?
        } else {
            Mapping::growing(file, roomy, page_size, has_writable)
                .or_else(|_| Mapping::growing(file, os::saturate(len), page_size, false))
                .map_err(|error| os::explain_failed_map(error, len))?
        };
        let is_protected = || file.metadata().is_ok_and(|metadata| metadata.permissions().readonly());
        if self.config.read_only && len > SHORT && !self.wants_random(view, len) && is_protected() {
            map.expect_no_writes();
        }
        view.map.iter().for_each(|old| map.take_tags(old));
        Ok(view.map.insert(Arc::new(map)).clone())
    }

    /// The newest commit that the map is known to show.
    #[inline]
    pub(super) fn expected_in_map(&self) -> CommitId {
        CommitId(self.in_map.load(Relaxed))
    }

    /// A file that is open for writing has been copied up already.
    pub(super) fn expect_in_map(&self, id: CommitId) {
        self.in_map.store(if self.config.read_only { id.0 } else { u64::MAX }, Relaxed);
    }

    /// When a writer opens the lower file of an overlay, the system copies it. A reader's calls then reach the copy, but its
    /// maps stay with the original, and end where that did. So the first commit after opening must show in the map.
    #[cold]
    fn refuse_stale_map(&self, id: CommitId) -> Result<()> {
        let Some(map) = self.map_of(META_PAGES_LEN as u64)? else { return Ok(()) };
        let is_shown = || Stamp::in_map(&map).newest() >= id;
        if is_shown() {
            self.in_map.store(u64::MAX, Relaxed);
        } else if Slots::read_beside_writer(&self.file)?.stamp.newest() >= id && !is_shown() {
            let cause =
                "a writer has had the data file copied to an overlay's upper layer; open the database again";
            return Err(ErrorKind::Busy(cause.into()).into());
        }
        Ok(())
    }
}
