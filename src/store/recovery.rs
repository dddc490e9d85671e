//! Finding the head when nobody has the database open.
//!
//! The first opener chooses it, which writes nothing to the data file. The first one that may write then
//! repairs the slots.

use super::slots::{self, DURABLE, Slots, VOLATILE};
use super::{Store, trees};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{Durable, Flag, Word};
use crate::os;
use crate::page::{CommitId, Link, Meta, SLOT_SIZE};
use crate::tree::{Node, Pages, Tree, Verify};

/// What opening found after the database was not closed cleanly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovery {
    commit: CommitId,
    newest: CommitId,
    damaged_slots: usize,
}

impl Recovery {
    /// The commit that the database was opened at.
    pub fn commit_id(&self) -> u64 {
        self.commit.0
    }

    /// The newest commit that was found and discarded, because not all of it had reached the disk.
    pub fn rolled_back_from(&self) -> Option<u64> {
        (self.newest > self.commit).then_some(self.newest.0)
    }

    /// The number of meta slots that were torn or damaged. Such a slot may have held a newer commit.
    pub fn damaged_slots(&self) -> usize {
        self.damaged_slots
    }
}

impl Store {
    /// Fills in the board. Gives `None` if the database was closed cleanly.
    pub(super) fn choose_head(&self) -> Result<Option<Recovery>> {
        let (board, slots, boot) = (self.board(), Slots::read(&self.file)?, self.file.disk().boot_id());
        let records = || slots.records.iter().flatten();
        let newest = records().map(|meta| meta.id).max().unwrap_or_default();
        let synced = records().map(|meta| meta.synced_through).max().unwrap_or_default();
        let is_of_this_file = self.locks.is_initialised() && self.board_is_of_this_file()?;
        let has_restarted = is_of_this_file && board.get(Word::Boot) != boot;
        let (head, is_rescued) = match self.newest_whole(&slots, has_restarted) {
            Err(error) if self.config.rescue && is_damage(&error) => (slots.candidates()[0], true),
            whole => (whole?, false),
        };

        // Until the machine restarts, the cache may hold what the disk lacks. The last board knows how far syncs got.
        let last = board.durable();
        let is_recent = is_of_this_file
            && !has_restarted
            // Where boots cannot be told apart, only a failure is worth the risk that the board is stale.
            && (boot != 0 || board.is(Flag::Poisoned))
            && last.id <= head.id.0;
        let was_interrupted = is_recent && (board.is(Flag::Poisoned) || board.is(Flag::Syncing));
        let durable = if is_recent && slots.holds(last.slot, CommitId(last.id)) || was_interrupted {
            // Pages that a slot vouches for are on disk, even if that slot is not.
            Durable { id: last.id.max(synced.0), ..last }
        } else {
            let id_in =
                |slot: &usize| slots.records[*slot].as_ref().map(|meta| meta.id).filter(|&id| id <= head.id);
            Durable { id: head.id.0, slot: DURABLE.into_iter().max_by_key(id_in).unwrap_or(0) }
        };
        let is_sealed = |slot: usize| {
            slots.records[slot].as_ref().is_some_and(|meta| meta == head && meta.synced_through == newest)
        };
        let is_clean = DURABLE.into_iter().all(is_sealed)
            && slots.damaged == 0
            && !was_interrupted
            && durable.id == newest.0;

        board.mark(Flag::Repaired, is_clean && !slots.streamed);
        board.mark(Flag::Rescued, is_rescued);
        board.set_durable(durable);
        board.set(Word::Fallback, durable.id);
        board.set(Word::DurablePages, head.used_pages());
        board.mark(Flag::Syncing, was_interrupted);
        board.mark(Flag::PathSynced, is_recent && board.is(Flag::PathSynced));
        board.mark(Flag::Poisoned, false);
        board.mark(Flag::Committing, false);
        self.file_marks()?
            .into_iter()
            .chain([(Word::Boot, boot)])
            .for_each(|(word, value)| board.set(word, value));
        board.set(Word::FileLen, self.file.len()?);
        board.set(Word::Unsynced, 0);
        board.set(Word::Sealed, if is_clean { head.id.0 + 1 } else { 0 });
        board.set(Word::RolledBack, u64::from(newest > head.id || slots.damaged > 0));
        self.publish(head);
        self.locks.reset();
        Ok((!is_clean).then_some(Recovery { commit: head.id, newest, damaged_slots: slots.damaged }))
    }

    pub(super) fn publish(&self, meta: &Meta) {
        let mut record = Vec::new();
        meta.encode(&mut record);
        self.announce(meta.id, &record);
    }

    /// Fails with the damage of the newest commit if none is whole.
    fn newest_whole<'s>(&self, slots: &'s Slots, has_restarted: bool) -> Result<&'s Meta> {
        let verify = |meta: &Meta| {
            // A power loss explains a durable slot that is passed over, and the pins have kept the older pages.
            // Otherwise the file is damaged, and nothing that its slots say of those pages is taken on trust.
            let is_suspect = !has_restarted && slots.may_have_durable_after(meta.id);
            let after = if is_suspect { CommitId(0) } else { meta.synced_through };
            self.visit_born_after(meta, after, &mut |_, _| Ok(()))
        };
        let candidates = slots.candidates();
        let damage = match verify(candidates[0]) {
            Err(error) if is_damage(&error) => error,
            result => return result.map(|()| candidates[0]),
        };
        for &meta in &candidates[1..] {
            match verify(meta) {
                Err(error) if is_damage(&error) => {}
                result => return result.map(|()| meta),
            }
        }
        Err(damage)
    }

    /// Refuses to join a rescue, with the error that this opener would have met alone.
    pub(super) fn refuse_rescued_head(&self) -> Result<()> {
        if self.config.rescue || !self.board().is(Flag::Rescued) {
            return Ok(());
        }
        self.newest_whole(&Slots::read(&self.file)?, false)?;
        Err(ErrorKind::Busy("a rescue has the database open".into()).into())
    }

    /// Verifies and visits the pages and large values of `meta` that were born after a commit.
    fn visit_born_after(
        &self,
        meta: &Meta,
        after: CommitId,
        visit: &mut dyn FnMut(&Link, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let pages = self.pages(meta.end)?.verifying(Verify::Always);
        if pages.end() < meta.end || self.file.len()? < pages.size().offset(meta.end) {
            let whole = self.file.len()? / pages.size().span(1);
            return Err(Error::damaged(
                whole,
                format!("the file is cut short there; it should have {} pages", meta.end.0),
            ));
        }
        if after >= meta.id {
            return Ok(());
        }
        trees(meta, &pages, after).into_iter().try_for_each(|tree| {
            Tree::table(&pages, &tree?.1).walk(after, &mut |node| visit_node(&pages, node, visit))
        })
    }

    /// Makes the chosen head durable, and replaces every other slot so that none comes back.
    pub(super) fn repair(&self) -> Result<()> {
        let (board, mut head) = (self.board(), self.head()?);
        // A failed sync marks pages clean without writing them. Those of an acknowledged commit are left alone.
        let mut copy = Vec::new();
        self.visit_born_after(&head, CommitId(board.durable().id), &mut |link, bytes| {
            let (offset, len) =
                (self.page_size().offset(link.page()), self.page_size().pages_for(bytes.len() as u64));
            bytes.clone_into(&mut copy);
            copy.resize(self.page_size().span(len) as usize, 0);
            Ok(self.file.write(offset, &copy)?)
        })?;
        if board.get(Word::RolledBack) != 0 {
            head.lineage = os::random_id() as u64;
        }
        self.sync_pages()?;
        // A slot is about to vouch for these pages, so no later repair may risk tearing them.
        board.set_durable(Durable { id: head.id.0, ..board.durable() });
        self.write_durable(&mut head, true)?;
        self.or_poison(
            VOLATILE.into_iter().try_for_each(|slot| slots::write(&self.file, slot, &[0; SLOT_SIZE])),
        )?;
        self.write_durable(&mut head, true)?;
        // A reader that copies the record meanwhile sees old or new values of two words that it does not use.
        self.publish(&head);
        board.set(Word::Sealed, head.id.0 + 1);
        board.mark(Flag::Repaired, true);
        Ok(())
    }
}

fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Damaged { .. })
}

fn visit_node(
    pages: &Pages,
    node: Node<'_>,
    visit: &mut dyn FnMut(&Link, &[u8]) -> Result<()>,
) -> Result<()> {
    match node {
        Node::Branch(link, _) | Node::Leaf(link, _) => {
            visit(&link, pages.peek(link.page()).unwrap_or_default())
        }
        Node::Large(link) => visit(&link, pages.large(&link)?),
        Node::Separator(_) => Ok(()),
        Node::Unreadable(_, error) => Err(error),
    }
}
