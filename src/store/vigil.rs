//! Noticing that the data file has changed behind a lock table.
//!
//! A connection whose caller locks takes no lock on the data file. So nothing keeps that from being changed through another lock
//! file, or overwritten, and its lock table is then *left behind*. A loose connection's lock table is left behind by any change.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::Store;
use super::slots::{Slots, Stamp};
use crate::error::{ErrorKind, Result};
use crate::lock::{Board, Flag, Word};
use crate::os::{DataFile, Generation, Mapping};
use crate::page::{CommitId, META_PAGES_LEN, Meta};

pub struct Vigil {
    /// Shows the slots as they are now.
    map: Arc<Mapping>,
    /// Those that the store started from.
    first: Stamp,
    /// The digest of the last that took a closer look, and agreed with the lock table.
    agreed: AtomicU64,
    is_left_behind: AtomicBool,
}

impl Store {
    pub(super) fn begin_vigil(&mut self, first: Stamp) -> Result<()> {
        let (agreed, is_left_behind) = Default::default();
        // Only a rescue opens a file that is shorter than its slots.
        self.vigil =
            self.map_of(META_PAGES_LEN as u64)?.map(|map| Vigil { map, first, agreed, is_left_behind });
        self.current_in = Generation::PAST;
        Ok(())
    }

    /// Writing the head to a synced meta page would then undo what others have committed.
    pub(super) fn refuse_if_left_behind(&self) -> Result<()> {
        if self.vigil.is_some() && self.is_left_behind() {
            return Err(ErrorKind::Busy("the data file was changed through another lock file".into()).into());
        }
        Ok(())
    }

    /// Once this is so, it stays so.
    #[cold]
    pub(super) fn is_left_behind(&self) -> bool {
        let Some(vigil) = &self.vigil else { return false };
        if self.is_loose() {
            return Stamp::in_map(&vigil.map) != vigil.first;
        }
        if vigil.is_left_behind.load(Relaxed) {
            return true;
        }
        let (board, stamp, head) = (self.board(), Stamp::in_map(&vigil.map), self.edition());
        let id = CommitId(head.id());
        if stamp.newest() == id && stamp.has(id, board.record_word(head, 1))
            || stamp.digest() == vigil.agreed.load(Relaxed)
        {
            return false;
        }
        match agrees(board, &self.file) {
            Some((true, stamp)) => vigil.agreed.store(stamp.digest(), Relaxed),
            Some((false, _)) => vigil.is_left_behind.store(true, Relaxed),
            None => {}
        }
        vigil.is_left_behind.load(Relaxed)
    }
}

/// Whether the lock table's own connections can have left the slots as they are, and which those were. Gives `None` if it
/// cannot tell, as when one of them is at work.
pub(super) fn agrees(board: &Board, file: &DataFile) -> Option<(bool, Stamp)> {
    let (edition, is_repaired, mut record) = (board.head(), board.is(Flag::Repaired), Vec::new());
    board.copy_record(edition, &mut record);
    let slots = Slots::read(file).ok()?;
    let agrees = if is_repaired {
        has_head(&slots, &Meta::decode_trusted(&record)?, board.is(Flag::Committing))
    } else {
        [0, slots.stamp.digest()].contains(&board.get(Word::Found))
    };
    let is_still =
        || Slots::read(file).is_ok_and(|again| again.stamp == slots.stamp) && board.head() == edition;
    // A failure is to be remembered until all have closed (invariant 8).
    (agrees || is_still() && !board.is(Flag::Poisoned)).then_some((agrees, slots.stamp))
}

fn has_head(slots: &Slots, head: &Meta, is_committing: bool) -> bool {
    let records = || slots.records.iter().flatten();
    let is_head = |meta: &Meta| {
        (meta.id, meta.main, meta.catalog) == (head.id, head.main, head.catalog)
            // A WAL is released in the head first, and in the slots afterwards.
            && (head.wal.is_none() || meta.wal.is_some())
    };
    let newest = records().max_by_key(|meta| meta.id).expect("a durable slot is intact");
    (newest.identity, newest.lineage) == (head.identity, head.lineage)
        && (newest.id == head.id && records().any(is_head) || is_committing && newest.id == head.id.next())
}
