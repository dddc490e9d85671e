//! Which frame holds a page, and when a frame may be used for another. It needs nothing but atomics, so that a schedule
//! checker can compile it on its own.
//!
//! A frame belongs to a page number. Whenever that page is allocated again, the allocator has shown that no pin sees it, so the
//! frame is filled again or forgotten. Otherwise a frame is held by the pins from its *birth*, the commit that filled it, up to
//! its *release*, the first commit that knows it to be written back (invariant 24).
//!
//! An entry never moves, so a lookup never misses falsely. Only the holder of the writer lock changes entries. There are no
//! lists, so a writer that dies leaves at worst a frame without an entry, which the next write-back releases like any other.

use std::ops::Range;

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed, Release};

/// The entries of a bucket, which is a cache line. A page whose bucket is full gets no frame.
const WAYS: usize = 8;
/// With so many entries for each frame, one bucket in a thousand fills.
const ENTRIES_A_FRAME: usize = 4;
/// An entry is 0, or holds a page number above its frame's number plus one.
const FRAME_BITS: u32 = 24;
/// The search for a frame to reuse looks at so many for each page, and goes on from there for the next.
const SEARCH: usize = 8;

/// The words before the buckets: how many frames have been used, and where the search goes on.
const HEADER: usize = 8;
const USED: usize = 0;
const HAND: usize = 1;

/// The words that describe a frame. Its page is 0 if it holds nothing, and its birth is 0 if it is free.
const DESCRIPTOR: usize = 3;
const PAGE: usize = 0;
const BIRTH: usize = 1;
/// It means nothing unless it is above the birth. So filling a frame again voids it, whenever a write-back stores it.
const RELEASE: usize = 2;

/// A frame's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(pub usize);

#[derive(Clone, Copy)]
pub struct Index<'c> {
    header: &'c [AtomicU64],
    buckets: &'c [[AtomicU64; WAYS]],
    descriptors: &'c [[AtomicU64; DESCRIPTOR]],
}

const fn buckets_for(capacity: usize) -> usize {
    (capacity * ENTRIES_A_FRAME).div_ceil(WAYS).next_power_of_two()
}

#[inline]
fn entry_of(page: u64, frame: Frame) -> u64 {
    page << FRAME_BITS | (frame.0 as u64 + 1)
}

#[inline]
fn frame_in(entry: u64) -> Frame {
    Frame((entry & ((1 << FRAME_BITS) - 1)) as usize - 1)
}

impl<'c> Index<'c> {
    /// The words of an index for this many frames. They start as zeros.
    pub const fn words_for(capacity: usize) -> usize {
        HEADER + buckets_for(capacity) * WAYS + capacity * DESCRIPTOR
    }

    #[inline]
    pub fn new(words: &'c [AtomicU64], capacity: usize) -> Index<'c> {
        let (header, rest) = words.split_at(HEADER);
        let (buckets, descriptors) = rest.split_at(words.len() - HEADER - capacity * DESCRIPTOR);
        Index { header, buckets: buckets.as_chunks().0, descriptors: descriptors.as_chunks().0 }
    }

    #[inline]
    fn bucket(self, page: u64) -> &'c [AtomicU64; WAYS] {
        &self.buckets[page as usize & (self.buckets.len() - 1)]
    }

    /// The place of a page's entry, and that entry. No page has the number 0.
    #[inline]
    fn entry(self, page: u64) -> Option<(&'c AtomicU64, u64)> {
        let mut entries = self.bucket(page).iter().map(|place| (place, place.load(Acquire)));
        entries.find(|&(_, entry)| entry >> FRAME_BITS == page && entry != 0)
    }

    /// Finds the frame of a pinned page that its snapshot does not know to be written back. Without one, the page is in the file.
    #[inline]
    pub fn find(self, page: u64) -> Option<Frame> {
        self.entry(page).map(|(_, entry)| frame_in(entry))
    }

    /// Like [`find`](Self::find), for any pinned page. The frame of one that was born up to `written_back` may be reused at any moment.
    #[inline]
    pub fn find_born_after(self, page: u64, written_back: u64) -> Option<Frame> {
        let (place, entry) = self.entry(page)?;
        let birth = self.descriptors.get(frame_in(entry).0)?[BIRTH].load(Acquire);
        // A frame loses its entry before it gets another page's birth.
        (birth > written_back && place.load(Relaxed) == entry).then(|| frame_in(entry))
    }

    /// Returns the frame that a page has, with its birth before, for commit `birth` to fill again. That commit has allocated the page.
    #[inline]
    pub fn refill(self, page: u64, birth: u64) -> Option<(Frame, u64)> {
        let frame = self.find(page)?;
        let word = &self.descriptors[frame.0][BIRTH];
        let before = word.load(Relaxed);
        word.store(birth, Release);
        Some((frame, before))
    }

    fn free_place(self, page: u64) -> Option<&'c AtomicU64> {
        self.bucket(page).iter().find(|place| place.load(Relaxed) == 0)
    }

    /// Whether a page that has no entry can get one.
    pub fn has_room_for(self, page: u64) -> bool {
        self.free_place(page).is_some()
    }

    /// Gives a frame that has been taken to a page that commit `birth` has allocated, and for whose entry there is room.
    pub fn assign(self, page: u64, birth: u64, frame: Frame) {
        self.remove_entry_of(frame);
        self.descriptors[frame.0][PAGE].store(page, Relaxed);
        self.descriptors[frame.0][BIRTH].store(birth, Release);
        self.free_place(page).expect("the bucket has room").store(entry_of(page, frame), Release);
    }

    fn remove_entry_of(self, frame: Frame) {
        let page = self.descriptors[frame.0][PAGE].load(Relaxed);
        if let Some((place, _)) = self.entry(page).filter(|&(_, entry)| entry == entry_of(page, frame)) {
            place.store(0, Release);
        }
    }

    /// Frees the frame of a page that has been allocated, and goes to the file.
    #[inline]
    pub fn forget(self, page: u64) {
        if let Some((place, entry)) = self.entry(page) {
            place.store(0, Release);
            self.descriptors[frame_in(entry).0][BIRTH].store(0, Release);
        }
    }

    /// How many frames have ever been filled. They are the first.
    #[inline]
    pub fn used(self) -> usize {
        self.header[USED].load(Relaxed) as usize
    }

    /// Takes a frame that has never been filled, if it is among the first `frames`.
    pub fn take_unused(self, frames: usize) -> Option<Frame> {
        let used = Some(self.used()).filter(|&used| used < frames)?;
        self.header[USED].store(used as u64 + 1, Relaxed);
        Some(Frame(used))
    }

    /// Looks at the next few frames for one to reuse. `is_pinned` says whether a snapshot may be on one of these commits.
    #[inline]
    pub fn take_reusable(self, is_pinned: impl Fn(Range<u64>) -> bool) -> Option<Frame> {
        let (used, mut hand) = (self.used(), self.header[HAND].load(Relaxed) as usize);
        let found = (0..SEARCH.min(used)).find_map(|_| {
            hand = if hand + 1 < used { hand + 1 } else { 0 };
            Some(Frame(hand)).filter(|&frame| self.is_reusable(frame, &is_pinned))
        });
        self.header[HAND].store(hand as u64, Relaxed);
        found
    }

    #[inline]
    fn is_reusable(self, frame: Frame, is_pinned: impl Fn(Range<u64>) -> bool) -> bool {
        let descriptor = &self.descriptors[frame.0];
        let (birth, release) = (descriptor[BIRTH].load(Relaxed), descriptor[RELEASE].load(Acquire));
        birth == 0 || birth < release && !is_pinned(birth..release)
    }

    /// Releases the frames that were filled up to commit `written_back`, of which all commits from `known_from` on know.
    /// It may run beside a writer, whose commit must be at least that one.
    pub fn release(self, written_back: u64, known_from: u64) {
        for descriptor in &self.descriptors[..self.used()] {
            let birth = descriptor[BIRTH].load(Relaxed);
            if (1..=written_back).contains(&birth) && descriptor[RELEASE].load(Relaxed) <= birth {
                descriptor[RELEASE].store(known_from, Release);
            }
        }
    }

    /// Lets `erase` overwrite a frame, if it holds something that no snapshot needs, and returns whether it did. No commit
    /// has followed `tip`.
    pub fn erase(
        self,
        frame: Frame,
        tip: u64,
        is_pinned: impl Fn(Range<u64>) -> bool,
        erase: impl FnOnce(),
    ) -> bool {
        let descriptor = &self.descriptors[frame.0];
        let is_aborted = descriptor[BIRTH].load(Relaxed) > tip;
        let may_erase =
            descriptor[PAGE].load(Relaxed) != 0 && (is_aborted || self.is_reusable(frame, is_pinned));
        if may_erase {
            self.remove_entry_of(frame);
            descriptor[BIRTH].store(0, Release);
            erase();
            descriptor[PAGE].store(0, Relaxed);
        }
        may_erase
    }
}
