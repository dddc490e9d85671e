//! The map of the data file, and the pages that it gives to a commit.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::meta_pages::{MetaPages, Stamp};
use super::{Access, Config};
use crate::error::{ErrorKind, Result};
use crate::lock::Mode;
use crate::os::{self, DataFile, Generation, Mapping, Mutex, Priming, SharedFlag};
use crate::page::{CommitId, META_PAGES_LEN, Meta, PageNo, PageSize};
use crate::tree::{Pages, Trust, Verify, WriteResources};

/// A file below this size is never taken to be larger than memory.
const ALWAYS_CACHED: u64 = 16 << 20;
/// The bytes to map after a file's end, at least.
const LEAST_ROOM: u64 = 128 << 10;
/// Up to this length, a reader's first map is of the kind that is quickest to make, and is replaced if the file grows.
const SHORT: u64 = 64 << 20;

pub struct FileMap {
    file: DataFile,
    page_size: PageSize,
    mode: Mode,
    verify: Verify,
    access: Access,
    poisoned: SharedFlag,
    /// Knows the quota, past which little is mapped.
    resources: Arc<WriteResources>,
    state: Mutex<State>,
    /// The newest commit that the map is known to show. See [`refuse_stale_map`](Self::refuse_stale_map).
    expected: AtomicU64,
    priming: Mutex<Option<Priming>>,
    /// Where the last priming ends, or 0.
    primed_to: AtomicU64,
}

#[derive(Default)]
struct State {
    /// It grows in place as a rule. If not, snapshots keep the older one alive, so a borrowed slice never moves.
    mapping: Option<Arc<Mapping>>,
    /// The file was once seen to be this long. It shrinks only past every pin (invariant 2).
    seen_len: u64,
    /// The bytes of memory that the page cache could use, once that has been asked.
    memory: Option<u64>,
    /// The kernel has been told to read nothing ahead.
    is_random: bool,
    /// The mapping may have asked for huge pages.
    may_be_huge: bool,
}

impl FileMap {
    pub fn new(
        file: DataFile,
        page_size: PageSize,
        (config, mode): (&Config, Mode),
        poisoned: SharedFlag,
        resources: Arc<WriteResources>,
    ) -> FileMap {
        let Config { verify, access, .. } = *config;
        let (state, expected) = (Mutex::default(), AtomicU64::new(u64::MAX));
        let (priming, primed_to) = Default::default();
        FileMap {
            file,
            page_size,
            mode,
            verify,
            access,
            poisoned,
            resources,
            state,
            expected,
            priming,
            primed_to,
        }
    }

    /// Uses a mapping that stands in for the file, and is never replaced.
    pub fn fix_to(&mut self, mapping: Arc<Mapping>) {
        *self.state.get_mut() =
            State { seen_len: mapping.len() as u64, mapping: Some(mapping), ..State::default() };
    }

    /// Goes on with the mapping and the tags of an earlier connection to the same file, unless that would take a wait.
    pub fn take_over(&mut self, old: &FileMap, may_wait: bool) {
        if let Some(old) = if may_wait { Some(old.state.lock()) } else { old.state.try_lock() } {
            *self.state.get_mut() = State { mapping: old.mapping.clone(), seen_len: 0, ..*old };
        }
    }

    /// The mapping goes once no snapshot has it.
    pub fn forget(&self) {
        self.state.lock().mapping = None;
    }

    /// The pages below `end`, or those that the file has if it is shorter.
    pub fn pages(&self, end: PageNo) -> Result<Pages> {
        let (size, mut state) = (self.page_size, self.state.lock());
        if size.offset(end) > state.seen_len {
            state.seen_len = self.file.len()?;
        }
        let end = end.min(PageNo(state.seen_len / size.span(1)));
        let mapping = self.cover(&mut state, size.offset(end))?;
        if !state.is_random && self.wants_random(&mut state, size.offset(end)) {
            mapping.expect_random_reads();
            state.is_random = true;
        }
        self.advise_huge_pages(&mut state, &mapping, size.offset(end));
        // A forked child shares an unlocked reader's lock, and whoever does their own locking answers for a child too.
        let generation = if self.mode.needs_lock_file() { Generation::current() } else { Generation::ANY };
        let trust = Trust::new(self.verify, self.poisoned.clone());
        Ok(Pages::trusting(mapping, size, end, trust, state.is_random).usable_in(generation))
    }

    /// The pages of a commit. It, or the earlier commit `written_back`, is in a meta page.
    #[inline]
    pub fn pages_of(&self, meta: &Meta, written_back: CommitId) -> Result<Pages> {
        let pages = self.pages(meta.end)?;
        if written_back > self.expected_commit() {
            self.refuse_stale_map(written_back)?;
        }
        Ok(pages)
    }

    /// A mapping of the first `len` bytes, if the file has them.
    pub fn mapping_of(&self, len: u64) -> Result<Option<Arc<Mapping>>> {
        let mut state = self.state.lock();
        if len > state.seen_len {
            state.seen_len = self.file.len()?;
        }
        Ok((len <= state.seen_len).then(|| self.cover(&mut state, len)).transpose()?)
    }

    /// Maps the length that the file is about to have. The image that a reader replays into cannot grow.
    pub fn prepare_for(&self, len: u64) -> io::Result<()> {
        if self.mode.is_read_only() || !os::MAPS_IGNORE_LENGTH {
            return Ok(());
        }
        self.cover(&mut self.state.lock(), len).map(drop)
    }

    #[inline]
    fn wants_random(&self, state: &mut State, len: u64) -> bool {
        match self.access {
            Access::Auto => {
                len > ALWAYS_CACHED && len > *state.memory.get_or_insert_with(os::available_memory)
            }
            access => access == Access::Random,
        }
    }

    #[inline]
    fn advise_huge_pages(&self, state: &mut State, mapping: &Mapping, len: u64) {
        let is_suited = len > os::LEAST_FOR_HUGE_PAGES
            && !state.is_random
            && os::suits_huge_pages(len, *state.memory.get_or_insert_with(os::available_memory));
        if is_suited {
            mapping.allow_huge_pages(len);
        } else if state.may_be_huge {
            mapping.forbid_huge_pages();
        }
        state.may_be_huge = is_suited;
    }

    /// Has the huge pages that start in a range cached as such before their first write, if the file suits them. Those from
    /// `needed` on are left to a thread.
    pub fn prepare_huge_pages(&self, range: Range<u64>, needed: u64) {
        let is_wanted = range.end > os::LEAST_FOR_HUGE_PAGES
            && self.access != Access::Random
            && !self.mode.is_read_only();
        if is_wanted && os::suits_huge_pages(range.end, os::available_memory()) {
            let priming = Priming::start(&self.file, needed..range.end);
            self.file.prepare_huge_pages(range.start..needed);
            if range.end > needed {
                self.primed_to.store(range.end, Relaxed);
            }
            if priming.is_some() {
                let earlier = std::mem::replace(&mut *self.priming.lock(), priming);
                drop(earlier);
            }
        }
    }

    /// Returns `true` once, if the room of a file of this length was the last to be cached in huge pages.
    #[inline]
    pub fn take_primed(&self, len: u64) -> bool {
        self.primed_to.load(Relaxed) == len && self.primed_to.swap(0, Relaxed) != 0
    }

    #[inline]
    fn cover(&self, state: &mut State, len: u64) -> io::Result<Arc<Mapping>> {
        match &state.mapping {
            Some(mapping) if mapping.len() as u64 >= len => Ok(mapping.clone()),
            _ => self.enlarge(state, len),
        }
    }

    /// The room after the end is as much again as the file, but little of the process's limit, and little past the quota.
    #[cold]
    fn enlarge(&self, state: &mut State, len: u64) -> io::Result<Arc<Mapping>> {
        let (file, page_size, limit) = (self.file.as_file(), self.page_size.bytes(), os::address_limit());
        let is_read_only = self.mode.is_read_only();
        let within_quota =
            self.resources.quota.limit().map_or(u64::MAX, |quota| quota.saturating_sub(len).max(len / 8));
        let roomy = os::saturate(len + len.min(within_quota).max(LEAST_ROOM).min(limit / 64));
        let grows =
            |mapping: &&Arc<Mapping>| [roomy, os::saturate(len)].iter().any(|&len| mapping.extend(file, len));
        state.is_random = false;
        if let Some(mapping) = state.mapping.as_ref().filter(grows) {
            return Ok(mapping.clone());
        }
        let mapping = if state.mapping.is_none() && is_read_only && len <= SHORT.min(limit / 64) {
            Mapping::new(file, os::saturate(len), page_size)?
        } else {
            Mapping::growing(file, roomy, page_size)
                .or_else(|_| Mapping::growing(file, os::saturate(len), page_size))
                .map_err(|error| os::explain_failed_map(error, len))?
        };
        state.mapping.iter().for_each(|old| mapping.take_tags(old));
        Ok(state.mapping.insert(Arc::new(mapping)).clone())
    }

    #[inline]
    pub fn expected_commit(&self) -> CommitId {
        CommitId(self.expected.load(Relaxed))
    }

    /// Notes the newest commit that the file had when it was opened. A writer's map shows every commit.
    pub fn expect_commit(&self, id: CommitId) {
        self.expected.store(if self.mode.is_read_only() { id.0 } else { u64::MAX }, Relaxed);
    }

    /// When a writer opens the lower file of an overlay, the kernel copies it. A reader's calls then reach the copy, but its
    /// maps stay with the original, and end where that did. So the first commit after opening must show in the map.
    #[cold]
    fn refuse_stale_map(&self, id: CommitId) -> Result<()> {
        let Some(mapping) = self.mapping_of(META_PAGES_LEN as u64)? else { return Ok(()) };
        let is_shown = || Stamp::in_map(&mapping).newest() >= id;
        if is_shown() {
            self.expected.store(u64::MAX, Relaxed);
        } else if MetaPages::read_beside_writer(&self.file)?.stamp.newest() >= id && !is_shown() {
            let cause =
                "a writer has had the data file copied to an overlay's upper layer; open the database again";
            return Err(ErrorKind::Busy(cause.into()).into());
        }
        Ok(())
    }
}
