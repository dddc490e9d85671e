//! How far a new WAL has been filled with zeros.
//!
//! A record that is the first write to its block takes longer to sync, so a background thread writes every block beforehand.
//! It must never overwrite a record. So it writes only past a mark, and records go only before that mark (invariant 20). It
//! *claims* the mark for each write, under the sync lock. A writer whose record would pass an unclaimed mark removes it.

use super::Word;
use super::atomic::Ordering::SeqCst;

/// The mark is a multiple of a block, which leaves room for these.
const IS_SET: u64 = 1;
const CLAIMED: u64 = 2;
const FLAGS: u64 = IS_SET | CLAIMED;

#[derive(Clone, Copy)]
pub struct WalPreparation<'t> {
    /// Names the WAL that is being prepared.
    salt: Word<'t>,
    mark: Word<'t>,
}

impl<'t> WalPreparation<'t> {
    #[inline]
    pub(super) fn new([salt, mark]: [Word<'t>; 2]) -> Self {
        WalPreparation { salt, mark }
    }

    /// Starts on a new WAL, whose first `mark` bytes are prepared. The caller holds the writer lock.
    ///
    /// While the last WAL's mark is claimed, the new one stays unprepared. That mark is still needed if this commit fails.
    pub fn begin(self, salt: u64, mark: u64) {
        if self.try_finish() {
            self.salt.set(salt);
            self.mark.set(mark | IS_SET);
        }
    }

    /// Returns how many bytes of this WAL are prepared, or `None` if nobody will write any more zeros to it.
    #[inline]
    pub fn mark(self, salt: u64) -> Option<u64> {
        let word = self.mark.get();
        (word != 0 && self.salt.get() == salt).then_some(word & !FLAGS)
    }

    /// Returns the mark, past which the caller may write zeros until it [releases](Self::release) the claim.
    pub fn claim(self, salt: u64) -> Option<u64> {
        let claim = |word| (word != 0).then_some(word | CLAIMED);
        let mark = self.mark.0.fetch_update(SeqCst, SeqCst, claim).ok()? & !FLAGS;
        if self.salt.get() != salt {
            self.release(mark, Some(mark));
            return None;
        }
        Some(mark)
    }

    /// Moves a claimed mark, or removes it.
    pub fn release(self, mark: u64, next: Option<u64>) {
        let _ =
            self.mark.0.compare_exchange(mark | FLAGS, next.map_or(0, |next| next | IS_SET), SeqCst, SeqCst);
    }

    /// Ends the preparation, and returns `false` if it could not because the mark is claimed.
    pub fn try_finish(self) -> bool {
        self.mark.0.fetch_update(SeqCst, SeqCst, |word| (word & CLAIMED == 0).then_some(0)).is_ok()
    }

    /// Ends the preparation. The caller holds the sync lock, or is the first connection.
    pub fn finish(self) {
        self.mark.set(0);
    }
}
