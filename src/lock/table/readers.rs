//! The reader slots. A slot belongs to a read transaction and not to a thread, and pins that transaction's commit.
//!
//! A writer reads only the slots below the *scan limit*, so that readers who have gone cost it nothing. A reader takes its
//! slot and then raises the limit above it. A writer lowers the limit and then looks at the slots above it again. So
//! either the reader sees the lower limit, or the writer sees the slot.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Relaxed, Release, SeqCst};
use super::head::ID_BITS;
use super::{Head, HeadVersion, LEAST_SCAN, Word};

/// A slot is a cache line: the pin, and then a process, a thread and a time for display.
pub const SLOT_WORDS: usize = 8;

/// A reader slot that is taken.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub slot: usize,
    /// The number of the reader's connection.
    pub owner: u16,
    pub id: u64,
    pub pid: u32,
    pub thread: u64,
    /// In seconds since 1970.
    pub began: u64,
}

/// A pin holds its owner above the commit id, so that one exchange both takes the slot and pins. A free slot holds 0.
#[inline]
fn pin_word(owner: u16, id: u64) -> u64 {
    u64::from(owner) << ID_BITS | id
}

#[derive(Clone, Copy)]
pub struct Readers<'t> {
    /// No slot from this one on has ever been taken.
    slots_used: Word<'t>,
    next_owner: Word<'t>,
    scan_limit: Word<'t>,
    /// Stands in for the scan limit while a writer is lowering that, in case the writer dies. Otherwise it is 0.
    limit_meanwhile: Word<'t>,
    slots: &'t [AtomicU64],
}

impl<'t> Readers<'t> {
    #[inline]
    pub(super) fn new(
        [slots_used, next_owner]: [Word<'t>; 2],
        [scan_limit, limit_meanwhile]: [Word<'t>; 2],
        slots: &'t [AtomicU64],
    ) -> Self {
        Readers { slots_used, next_owner, scan_limit, limit_meanwhile, slots }
    }

    #[inline]
    pub fn capacity(self) -> usize {
        self.slots.len() / SLOT_WORDS
    }

    /// The most slots that have been taken at once.
    pub fn most_used(self) -> usize {
        self.slots_used.get() as usize
    }

    /// Suggests a number for a new connection. It is never 0, and a live connection may still have it.
    pub fn suggest_owner(self) -> u16 {
        (self.next_owner.add(1) % u64::from(u16::MAX)) as u16 + 1
    }

    #[inline]
    fn slot(self, slot: usize) -> &'t [AtomicU64] {
        &self.slots[slot * SLOT_WORDS..][..SLOT_WORDS]
    }

    /// Pins the head in a free slot, which is `hint` if possible. Returns the slot and the version that it pins, or `None`
    /// if all slots are taken. The head's record is copied to `record`, unless its version is `known`.
    #[inline]
    pub fn pin(
        self,
        head: &Head<'_>,
        owner: u16,
        hint: usize,
        known: Option<HeadVersion>,
        record: &mut Vec<u8>,
    ) -> Option<(usize, HeadVersion)> {
        let version = head.version();
        let take = |&slot: &usize| {
            self.slots_used.raise_to(slot as u64 + 1);
            let pin = &self.slot(slot)[0];
            pin.load(Relaxed) == 0
                && pin.compare_exchange(0, pin_word(owner, version.id()), SeqCst, Relaxed).is_ok()
        };
        let slot = Some(hint)
            .filter(|&hint| hint < (self.scan_limit.get() as usize).min(self.capacity()))
            .filter(take)
            .or_else(|| (0..self.capacity()).find(take))?;
        self.scan_limit.raise_to(slot as u64 + 1);
        let repin = |id| self.slot(slot)[0].store(pin_word(owner, id), SeqCst);
        Some((slot, head.confirm_pin(version, known, record, repin)))
    }

    /// Says for operators whose a slot is.
    #[inline]
    pub fn label(self, slot: usize, pid: u32, thread: u64, began: u64) {
        let words = self.slot(slot);
        words[1].store(pid.into(), Relaxed);
        words[2].store(thread, Relaxed);
        words[3].store(began, Relaxed);
    }

    /// Frees a slot. One past the last stands for a reader that has none.
    #[inline]
    pub fn unpin(self, slot: usize) {
        if let Some(pin) = self.slots.get(slot * SLOT_WORDS) {
            pin.store(0, Release);
        }
    }

    /// How many slots a writer must read.
    #[inline]
    pub fn scan_limit(self) -> usize {
        (self.scan_limit.get().max(self.limit_meanwhile.get()) as usize).min(self.capacity())
    }

    /// Adds the ids that readers have pinned, and lowers the scan limit if half of the slots below it are free at the top.
    /// The caller holds the writer lock.
    #[inline]
    pub(super) fn add_pins(self, out: &mut Vec<u64>) {
        let (limit, mut needed) = (self.scan_limit(), LEAST_SCAN);
        for reader in self.among(0..limit) {
            out.push(reader.id);
            needed = needed.max(reader.slot + 1);
        }
        if 2 * needed <= limit {
            self.lower_scan_limit(needed);
        }
    }

    #[cold]
    fn lower_scan_limit(self, limit: usize) {
        self.limit_meanwhile.set(self.capacity() as u64);
        self.scan_limit.set(limit as u64);
        let highest = self.among(limit..self.most_used().min(self.capacity())).last();
        self.scan_limit.raise_to(highest.map_or(0, |reader| reader.slot as u64 + 1));
        self.limit_meanwhile.set(0);
    }

    /// Lists the readers that a writer sees. The caller holds the writer lock.
    pub fn list_for_writer(self) -> impl Iterator<Item = Reader> + use<'t> {
        self.among(0..self.scan_limit())
    }

    pub fn list(self) -> impl Iterator<Item = Reader> + use<'t> {
        self.among(0..self.most_used().min(self.capacity()))
    }

    #[inline]
    fn among(self, slots: std::ops::Range<usize>) -> impl Iterator<Item = Reader> + use<'t> {
        slots.filter_map(move |slot| {
            let words = self.slot(slot);
            let pin = Some(words[0].load(SeqCst)).filter(|&pin| pin != 0)?;
            Some(Reader {
                slot,
                owner: (pin >> ID_BITS) as u16,
                id: pin & ((1 << ID_BITS) - 1),
                pid: words[1].load(Relaxed) as u32,
                thread: words[2].load(Relaxed),
                began: words[3].load(Relaxed),
            })
        })
    }

    /// Frees the slots of a connection that is gone, and returns their count. The caller keeps others from taking that
    /// connection's number meanwhile. Others may be freeing the same slots, and new readers may be taking those.
    pub fn clear_owner(self, owner: u16) -> usize {
        let free = |reader: &Reader| {
            self.slot(reader.slot)[0].compare_exchange(pin_word(owner, reader.id), 0, SeqCst, Relaxed).is_ok()
        };
        self.list().filter(|reader| reader.owner == owner).filter(free).count()
    }

    /// Frees every slot, for a first connection. A table that `is_intact` tells how far it must look.
    pub fn reset(self, is_intact: bool) {
        let slots = if is_intact { self.most_used().min(self.capacity()) } else { self.capacity() };
        // A store to a word that is 0 already would only make its page of the file dirty.
        let words = self.slots[..slots * SLOT_WORDS].iter().filter(|word| word.load(Relaxed) != 0);
        words.for_each(|word| word.store(0, Relaxed));
        [self.slots_used, self.scan_limit, self.limit_meanwhile].into_iter().for_each(|word| word.set(0));
    }
}
