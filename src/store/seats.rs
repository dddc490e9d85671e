//! The reader table: pinning the head, and who has pinned what.

use super::{Reader, Store};
use crate::error::{ErrorKind, Result};
use crate::lock::{Edition, Word};
use crate::os;
use crate::page::{CommitId, Meta};
use crate::tree::Pages;

/// A reader's place in the lock file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seat(usize);

impl Store {
    /// Pins the head, in the reader slot `hint` if it is free. Its encoded record is put in `record`, unless it is `known`.
    /// A guest does without a reader slot if none is free, as does a reader whose reader slots no writer sees.
    #[inline]
    pub fn pin(&self, hint: Seat, known: Option<Edition>, record: &mut Vec<u8>) -> Result<(Seat, Edition)> {
        let board = self.board();
        loop {
            if let Some((seat, edition)) = board.pin_head(self.locks.owner(), hint.0, known, record) {
                board.label(seat, self.pid, os::thread_tag(), os::unix_seconds());
                return Ok((Seat(seat), edition));
            }
            if self.clear_dead_readers()? == 0 && board.readers().count() == board.seats() {
                return match self.config.is_guest() || !self.locks.is_shared() {
                    true => Ok((Seat(board.seats()), board.copy_head(known, record))),
                    false => Err(ErrorKind::ReadersFull { slots: board.seats() }.into()),
                };
            }
        }
    }

    /// Decodes the record that came with a pin, and gives its pages. Releases the pin if that fails.
    pub fn load_pinned(&self, seat: Seat, record: &[u8]) -> Result<(Meta, Pages)> {
        let loaded = self.decode_published(record).and_then(|meta| match self.replayed_instead_of(meta.id) {
            Some(replayed) => Ok(replayed),
            None => self.pages_of(&meta).map(|pages| (meta, pages)),
        });
        loaded.inspect_err(|_| self.unpin(seat))
    }

    /// Does nothing in a forked child, where the pin is the parent's.
    #[inline]
    pub fn unpin(&self, seat: Seat) {
        if !self.is_inherited() {
            self.board().unpin(seat.0);
        }
    }

    /// Lists every pin, ascending, and gives the oldest. The caller holds the writer lock (invariant 3).
    pub(super) fn pins(&self, pins: &mut Vec<u64>) -> CommitId {
        self.board().pins(pins);
        if self.config.caller_locks {
            self.pin_last_but_one(pins);
        }
        CommitId(pins[0])
    }

    /// Readers whom the caller keeps apart may have no reader slot. As in LMDB, they may stay on a commit until the next but one.
    #[cold]
    fn pin_last_but_one(&self, pins: &mut Vec<u64>) {
        let id = self.board().head().id().saturating_sub(1);
        if let Err(index) = pins.binary_search(&id) {
            pins.insert(index, id);
        }
    }

    /// Without a lock file there is no limit, and this is the number that one would be made with.
    pub fn seats(&self) -> usize {
        if self.locks.is_shared() { self.board().seats() } else { self.config.reader_slots }
    }

    /// The most reader slots that have been taken at once.
    pub fn seats_used(&self) -> usize {
        self.board().get(Word::SeatsUsed) as usize
    }

    /// Each reader, and whether its process is running.
    pub fn readers(&self) -> Result<Vec<(Reader, bool)>> {
        self.board().readers().map(|reader| Ok((reader, self.locks.is_alive(reader.owner)?))).collect()
    }

    /// Frees the reader slots of connections that have died, and gives their count.
    pub fn clear_dead_readers(&self) -> Result<usize> {
        self.locks.clear_dead_readers()
    }
}
