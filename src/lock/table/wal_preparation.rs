//! How far a new WAL has been filled with zeros.
//!
//! A record that is the first write to its block takes longer to sync, so a background thread writes every block beforehand.
//! It must never overwrite a record. So it writes only past a mark, and records go only before that mark (invariant 20). Both the mark
//! and those blocks change only under the sync lock.

use super::Word;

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

    /// Starts on a new WAL, whose first `mark` bytes are prepared. The caller holds the writer lock too.
    pub fn begin(self, salt: u64, mark: u64) {
        self.finish();
        self.salt.set(salt);
        self.advance(mark);
    }

    /// Returns how many bytes of this WAL are prepared, or `None` if nobody will write any more zeros to it.
    #[inline]
    pub fn mark(self, salt: u64) -> Option<u64> {
        self.mark.get_optional().filter(|_| self.salt.get() == salt)
    }

    pub fn advance(self, mark: u64) {
        self.mark.set_optional(Some(mark));
    }

    /// Ends the preparation, whether or not it is complete.
    pub fn finish(self) {
        self.mark.set_optional(None);
    }
}
