//! Which stored pages may be read without hashing them again.
//!
//! A connection keeps a 32-bit tag for each page of its map. The tag records which link the page was verified through,
//! and in which period of eight seconds. It stops matching when the period ends, because the kernel may evict a page
//! and read it from the disk again at any time, and tells nobody.
//!
//! | Bits | Meaning |
//! |---|---|
//! | 0 | The page is well formed, so that it is safe to edit |
//! | 1 | The page was verified. Without it, the connection has only written the page, which proves nothing about the disk |
//! | 2 to 31 | The link's fingerprint. In a verified tag it is mixed with the period |

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::os::{self, SharedFlag};
use crate::page::Link;

const WELL_FORMED: u32 = 1;
const VERIFIED: u32 = 2;
const FLAGS: u32 = WELL_FORMED | VERIFIED;
/// In a stamp, this bit makes every comparison with a tag fail.
const DISTRUST: u32 = WELL_FORMED;
/// A period has two to the power of this many seconds.
const PERIOD_BITS: u32 = 3;

/// When a page is checked against its checksum.
///
/// Whatever is chosen, a write transaction verifies every page that it uses, and hashes a page anew as it copies it.
/// Copies and checks hash every page anew. A damaged page that goes unverified may give wrong data, but never a crash
/// of a reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verify {
    /// When this [`Env`](crate::Env) first reads it, even if it wrote the page itself, and again if it reads the page
    /// over eight seconds later. After a failed sync, this is the same as `Always`.
    #[default]
    Once,
    /// Every time that a search or a cursor enters it.
    Always,
    /// Not in read transactions. Write transactions verify as with `Once`.
    Never,
}

/// Reads and writes tags on behalf of one set of [`Pages`](super::Pages).
pub struct Trust {
    verify: Verify,
    /// What a fingerprint is mixed with at present: the period, `VERIFIED`, and perhaps `DISTRUST`.
    stamp: AtomicU32,
    /// The bits of the stamp that never change.
    fixed_bits: u32,
    /// Set once a sync has failed, after which the disk may lack any page that the cache has.
    poisoned: SharedFlag,
}

impl Trust {
    pub fn new(verify: Verify, poisoned: SharedFlag) -> Trust {
        let fixed_bits = if verify == Verify::Always { VERIFIED | DISTRUST } else { VERIFIED };
        let trust = Trust { verify, stamp: AtomicU32::new(0), fixed_bits, poisoned };
        trust.refresh();
        trust
    }

    pub fn with_setting(&self, verify: Verify) -> Trust {
        Trust::new(verify, self.poisoned.clone())
    }

    #[inline]
    pub fn setting(&self) -> Verify {
        self.verify
    }

    /// Looks at the clock and at the poison flag. Every search, and every step to another leaf, begins with this.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn refresh(&self) {
        let period = os::coarse_seconds() >> PERIOD_BITS;
        let stamp = period << FLAGS.count_ones() | self.fixed_bits | self.poisoned.bit();
        // Threads share a snapshot, so a store at every call would slow them all.
        if self.stamp.load(Relaxed) != stamp {
            std::hint::cold_path();
            self.stamp.store(stamp, Relaxed);
        }
    }

    /// The period as of the last [`refresh`](Self::refresh).
    #[inline]
    pub fn period(&self) -> u32 {
        self.stamp.load(Relaxed) >> FLAGS.count_ones()
    }

    /// Whether the page was verified through this link in the present period.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_verified(&self, tag: &AtomicU32, link: Fingerprint) -> bool {
        tag.load(Relaxed) & !WELL_FORMED == link.0 ^ self.stamp.load(Relaxed)
    }

    /// Whether this connection wrote the page for this link, and has not verified it since.
    #[inline]
    pub fn is_written(tag: &AtomicU32, link: Fingerprint) -> bool {
        tag.load(Relaxed) == link.0 | WELL_FORMED
    }

    /// Whether the page is known to be well formed, provided that it matches this link's checksum.
    #[inline]
    pub fn is_well_formed(&self, tag: &AtomicU32, link: Fingerprint) -> bool {
        Trust::is_written(tag, link) || tag.load(Relaxed) == link.0 ^ self.stamp.load(Relaxed) | WELL_FORMED
    }

    /// Records that the page has just matched this link's checksum.
    #[inline]
    pub fn mark_verified(&self, tag: &AtomicU32, link: Fingerprint, is_well_formed: bool) {
        let new = (link.0 ^ self.stamp.load(Relaxed)) & !DISTRUST | u32::from(is_well_formed);
        if tag.load(Relaxed) != new {
            tag.store(new, Relaxed);
        }
    }

    /// Records that this connection has written the page. It must still be verified before it is read.
    #[inline]
    pub fn mark_written(tag: &AtomicU32, link: Fingerprint) {
        tag.store(link.0 | WELL_FORMED, Relaxed);
    }
}

impl Clone for Trust {
    #[inline]
    fn clone(&self) -> Trust {
        Trust { stamp: self.stamp.load(Relaxed).into(), poisoned: self.poisoned.clone(), ..*self }
    }
}

/// The part of a tag that tells one link to a page from another, since pages are reused.
#[derive(Clone, Copy)]
pub struct Fingerprint(u32);

impl Fingerprint {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of(link: &Link) -> Fingerprint {
        Fingerprint(link.fingerprint() & !FLAGS)
    }

    /// The form for a page's frame, so that verifying the frame says nothing of the page's copy in the file.
    #[inline]
    pub fn in_frame(self) -> Fingerprint {
        Fingerprint(self.0 ^ 1 << 31)
    }
}
