//! Finding the head when nobody has the database open.
//!
//! The first connection chooses it, which writes nothing to the data file. The first one that may write then
//! replays the WAL and repairs the slots.

use super::replay::Reach;
use super::slots::{DURABLE, Slots};
use super::{Store, trees};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{Durable, Flag, Word};
use crate::page::{CommitId, Link, Meta, PageNo};
use crate::tree::{Node, Pages, Tree, Verify};

/// What opening found after the database was not closed cleanly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovery {
    /// The commit that a slot held.
    base: CommitId,
    commit: CommitId,
    newest: CommitId,
    damaged_slots: usize,
}

impl Recovery {
    /// The commit that the database was opened at.
    pub fn commit_id(&self) -> u64 {
        self.commit.0
    }

    /// The number of commits that were replayed from the WAL.
    pub fn replayed_commits(&self) -> u64 {
        self.commit.0 - self.base.0
    }

    pub(super) fn stop_at(&mut self, commit: CommitId) {
        self.commit = commit;
    }

    /// Whether recovery rejected a commit, or a slot that may have held one.
    pub(super) fn has_rejected(&self) -> bool {
        self.newest > self.commit || self.damaged_slots > 0
    }

    /// The newest commit that was found and passed over, because not all of it had reached the disk or it is damaged.
    pub fn rolled_back_from(&self) -> Option<u64> {
        (self.newest > self.commit).then_some(self.newest.0)
    }

    /// The number of meta pages that were torn or damaged. Such a slot may have held a newer commit.
    pub fn damaged_slots(&self) -> usize {
        self.damaged_slots
    }
}

/// A slot's commit, and how far the WAL leads from it.
#[derive(Clone, Copy)]
struct Candidate<'s> {
    meta: &'s Meta,
    /// Only a synced meta page is a checkpoint that a replay can start from.
    reach: Option<Reach>,
}

impl Candidate<'_> {
    fn last(&self) -> CommitId {
        self.reach.map_or(self.meta.id, |reach| reach.id)
    }

    fn newest_logged(&self) -> CommitId {
        self.reach.map_or(CommitId(0), |reach| reach.newest)
    }
}

impl Store {
    /// Reads the slots for a first connection.
    ///
    /// After a failed sync the cache may hold pages that the disk lacks, and count them as clean. If the lock file cannot
    /// tell which pages to write again, as when it was deleted, the cache is dropped so that recovery sees the disk.
    pub(super) fn read_slots_to_recover(&self) -> Result<Slots> {
        let (slots, durable) = (Slots::read(&self.file)?, self.board().durable());
        let is_in_the_dark = !self.board_is_of_this_file()
            || self.has_recorded_failure() && !slots.holds(durable.slot, CommitId(durable.id));
        if !is_in_the_dark || !self.locks.is_shared() || slots.are_sealed() {
            return Ok(slots);
        }
        self.file.disk().evict(self.file.as_file());
        Slots::read(&self.file)
    }

    /// A container may get a new boot id at each start, and keep the cache. So a failure counts until it is repaired.
    fn has_recorded_failure(&self) -> bool {
        self.board().is(Flag::Poisoned) || self.board().get(Word::Failed) != 0
    }

    /// Fills in the lock table. `known` is a commit that was found whole before.
    pub(super) fn choose_head(&self, slots: &Slots, known: Option<&Meta>) -> Result<()> {
        let (board, boot) = (self.board(), self.file.disk().boot_id());
        let is_of_this_file = self.board_is_of_this_file();
        let is_of_this_boot = is_of_this_file && board.get(Word::Boot) == boot;
        let has_failed = is_of_this_file && self.has_recorded_failure();
        let has_restarted = is_of_this_file && !is_of_this_boot && !has_failed;
        let was_repaired = self.is_repaired();
        let candidates = self.candidates(slots)?;
        let ((chosen, passed_over), is_rescued) =
            match self.newest_whole(slots, &candidates, has_restarted, known) {
                Err(error) if self.config.rescue && is_damage(&error) => {
                    let newest = candidates.iter().map(|candidate| candidate.meta).max_by_key(|meta| meta.id);
                    ((Candidate { meta: newest.expect("there is a candidate"), reach: None }, None), true)
                }
                whole => (whole?, false),
            };
        let (head, last) = (chosen.meta, chosen.last());
        let logged = candidates.iter().max_by_key(|candidate| candidate.newest_logged());
        let logged = logged.and_then(|candidate| candidate.reach).filter(|reach| reach.newest > last);
        let newest =
            slots.records.iter().flatten().map(|meta| meta.id).chain(logged.map(|reach| reach.newest));
        let newest = newest.fold(last, CommitId::max);

        // Until the machine restarts, the cache may hold what the disk lacks. The last lock table knows how far syncs got.
        // One that has missed commits is older than the failure's repair.
        let has_failed = has_failed && last.0 <= board.head().id().max(board.get(Word::Owed)) + 1;
        // Where boots cannot be told apart, only a failure is worth the risk that the lock table is stale.
        let is_current = is_of_this_boot && boot != 0;
        let is_recent = (is_current || has_failed) && board.durable().id <= last.0;
        let was_interrupted =
            is_recent && (has_failed || board.is(Flag::Poisoned) || board.is(Flag::Syncing));
        let durable = durable_slot(slots, head, is_recent.then(|| board.durable()), was_interrupted);
        let is_sealed = |slot: usize| {
            slots.records[slot].as_ref().is_some_and(|meta| meta == head && meta.synced_through == newest)
        };
        let is_clean = DURABLE.into_iter().all(is_sealed)
            && slots.records.iter().flatten().all(|meta| meta.wal.is_none())
            && slots.damaged == 0
            && !was_interrupted
            && durable.id == newest.0;

        // A commit that readers could see survives the death of a process, even if it was deferred.
        let published = board.head().id().max(board.get(Word::Lost));
        let is_lost = is_current
            && !has_failed
            && board.get(Word::Device) == self.file_id.device
            && board.get(Word::Sealed) != published + 1
            && published > last.0
            && (slots.damaged > 0 || slots.records.iter().flatten().any(|meta| meta.id.0 == published));
        let damage = match () {
            () if is_rescued => None,
            () if is_lost => Some(passed_over.unwrap_or(PageNo(0))),
            () => match lost_record(slots, chosen, logged) {
                None if !self.is_loose() => self.damage_in_last_sync(slots, head)?,
                page => page,
            },
        };
        let newest = if is_lost { newest.max(CommitId(published)) } else { newest };

        self.measure_file(head, is_of_this_file, is_current)?;
        board.set(Word::Failed, (has_failed && is_recent).into());
        board.mark(Flag::Repaired, is_clean && !slots.streamed);
        board.set(Word::Found, slots.stamp.digest());
        board.mark(Flag::Rescued, is_rescued);
        board.set_durable(durable);
        board.set(Word::Fallback, slots.oldest_durable().map_or(0, |id| id.0).min(durable.id));
        board.set(Word::DurablePages, head.used_pages());
        board.mark(Flag::Syncing, was_interrupted);
        board.mark(Flag::PathSynced, is_recent && is_current && board.is(Flag::PathSynced));
        board.mark(Flag::Poisoned, false);
        board.mark(Flag::Committing, false);
        self.mark_board();
        board.set(Word::Boot, boot);
        [Word::Unsynced, Word::Flushed, Word::LogTail, Word::Logging]
            .into_iter()
            .for_each(|word| board.set(word, 0));
        board.set(Word::Sealed, if is_clean { head.id.0 + 1 } else { 0 });
        board.set(Word::RecoveredFrom, if is_clean { 0 } else { head.id.0 + 1 });
        // After a restart, deferred commits may be gone without a trace.
        let is_intact =
            is_current && !has_failed && published == head.id.0 && newest == head.id && slots.damaged == 0;
        let may_repeat = is_current && board.is(Flag::IdsMayRepeat) && !was_repaired || !is_intact;
        board.mark(Flag::IdsMayRepeat, !is_clean && may_repeat);
        board.set(Word::NewestFound, newest.0);
        board.set(Word::DamagedSlots, slots.damaged as u64);
        board.set(Word::Lost, if is_lost { published } else { 0 });
        board.set(Word::Device, self.file_id.device);
        board.set(Word::Logged, if is_recent { board.get(Word::Logged).min(last.0) } else { last.0 });
        board.set(Word::Owed, last.0);
        board.set(Word::Damage, damage.map_or(0, |page| page.0 + 1));
        board.restart_editions();
        self.publish(head);
        self.locks.reset(is_current);
        Ok(())
    }

    /// What the first of the present connections found, unless the database had been closed cleanly.
    pub(super) fn recovery_on_board(&self) -> Option<Recovery> {
        let board = self.board();
        Some(Recovery {
            base: CommitId(board.get(Word::RecoveredFrom).checked_sub(1)?),
            commit: CommitId(board.get(Word::Owed)),
            newest: CommitId(board.get(Word::NewestFound)),
            damaged_slots: board.get(Word::DamagedSlots) as usize,
        })
    }

    /// Verifies the pages that the newest synced commit added, if a receipt has spared recovery from doing so. Returns
    /// the first that is damaged.
    fn damage_in_last_sync(&self, slots: &Slots, head: &Meta) -> Result<Option<PageNo>> {
        let durable = slots.records[..2].iter().flatten().filter(|meta| meta.id <= head.id);
        let newest = durable.max_by_key(|meta| (meta.id, std::cmp::Reverse(meta.synced_through)));
        let Some(since) = newest.map(|meta| meta.synced_through).filter(|&id| id < head.synced_through)
        else {
            return Ok(None);
        };
        match self.visit_born_after(head, since, &mut |_, _| Ok(())) {
            Ok(()) => Ok(None),
            Err(error) => damaged_page(&error).map(Some).ok_or(error),
        }
    }

    /// Fails if recovery found that an acknowledged commit is damaged. A writer would destroy what is left of it.
    pub(super) fn refuse_damaged_commit(&self) -> Result<()> {
        self.board().get(Word::Damage).checked_sub(1).map_or(Ok(()), |page| Err(damaged_commit(page)))
    }

    pub(super) fn publish(&self, meta: &Meta) {
        let mut record = Vec::new();
        meta.encode(&mut record);
        self.announce(meta.id, &record);
    }

    /// In the order of preference: the one that leads furthest, and then the one with least to replay.
    fn candidates<'s>(&self, slots: &'s Slots) -> Result<Vec<Candidate<'s>>> {
        let mut candidates: Vec<Candidate<'s>> = Vec::new();
        for (slot, meta) in slots.candidates() {
            let twin = candidates.iter().find(|other| (other.meta.id, other.meta.wal) == (meta.id, meta.wal));
            let reach = match twin {
                _ if !DURABLE.contains(&slot) => None,
                Some(twin) => twin.reach,
                None => self.reach(meta)?,
            };
            candidates.push(Candidate { meta, reach });
        }
        candidates.sort_by_key(|candidate| {
            std::cmp::Reverse((candidate.last(), candidate.meta.id, candidate.meta.synced_through))
        });
        Ok(candidates)
    }

    /// Returns the first candidate that is whole, and the damaged page of the first that is not. Fails with that damage if
    /// none is whole.
    fn newest_whole<'s>(
        &self,
        slots: &Slots,
        candidates: &[Candidate<'s>],
        has_restarted: bool,
        known: Option<&Meta>,
    ) -> Result<(Candidate<'s>, Option<PageNo>)> {
        let mut damage = None;
        for &candidate in candidates {
            // A power loss explains a synced meta page that is passed over, and the pins have kept the older pages.
            // Otherwise the file is damaged, and nothing that its slots say of those pages is taken on trust.
            let is_suspect = !has_restarted && slots.may_have_durable_after(candidate.meta.id);
            let after = if is_suspect { CommitId(0) } else { candidate.meta.synced_through };
            let is_ancestor =
                |known: &&Meta| known.lineage == candidate.meta.lineage && known.id <= candidate.meta.id;
            let after = known.filter(is_ancestor).map_or(after, |known| known.id.max(after));
            match self.visit_born_after(candidate.meta, after, &mut |_, _| Ok(())) {
                Err(error) if is_damage(&error) => damage = damage.or(Some(error)),
                result => return result.map(|()| (candidate, damage.as_ref().and_then(damaged_page))),
            }
        }
        Err(damage.expect("there is a candidate"))
    }

    /// Refuses to join a rescue, with the error that this connection would have met alone.
    pub(super) fn refuse_rescued_head(&self) -> Result<()> {
        if self.config.rescue || !self.board().is(Flag::Rescued) {
            return Ok(());
        }
        let slots = Slots::read(&self.file)?;
        self.newest_whole(&slots, &self.candidates(&slots)?, false, None)?;
        Err(ErrorKind::Busy("a rescue has the database open".into()).into())
    }

    /// Verifies and visits the pages and overflow values of `meta` that were born after a commit.
    pub(super) fn visit_born_after(
        &self,
        meta: &Meta,
        after: CommitId,
        visit: &mut dyn FnMut(&Link, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let pages = self.pages_of(meta)?.verifying(Verify::Always);
        // The length that the pages go by may be a moment old, which matters only if they are read.
        if pages.end() < meta.end || after < meta.id && self.file.len()? < pages.size().offset(meta.end) {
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
}

/// Which synced meta page must not be written next, and through which commit pages are on disk. `recent` is what the last
/// connections of this boot knew.
fn durable_slot(slots: &Slots, head: &Meta, recent: Option<Durable>, was_interrupted: bool) -> Durable {
    let is_named = |last: &Durable| last.id <= head.id.0 && slots.holds(last.slot, CommitId(last.id));
    if let Some(last) = recent.filter(|last| was_interrupted || is_named(last)) {
        // Pages that a slot vouches for are on disk, even if that slot is not.
        let synced = slots.records.iter().flatten().map(|meta| meta.synced_through.0).fold(last.id, u64::max);
        return Durable { id: synced.min(head.id.0), ..last };
    }
    let id_in = |slot: &usize| slots.records[*slot].as_ref().map(|meta| meta.id).filter(|&id| id <= head.id);
    Durable { id: head.id.0, slot: DURABLE.into_iter().max_by_key(id_in).unwrap_or(0) }
}

/// Returns the page of a WAL record that was synced, and that the chosen commit falls short of. `beyond` is the reach of a
/// WAL that has traces of later commits.
fn lost_record(slots: &Slots, chosen: Candidate<'_>, beyond: Option<Reach>) -> Option<PageNo> {
    // A crash can tear only the last record. One that another follows had been synced.
    if let Some(reach) = beyond.filter(|reach| reach.newest > chosen.last().next()) {
        return Some(reach.page);
    }
    // So had one that a slot's position has passed, since a logged commit writes its slot last.
    let wal = chosen.meta.wal?;
    let position = chosen.reach.map_or(wal.position, |reach| reach.position);
    let mut logs = slots.records.iter().flatten().filter_map(|meta| meta.wal);
    logs.any(|later| later.salt == wal.salt && later.position > position)
        .then(|| wal.page_at(position, chosen.meta.identity.page_size))
}

pub(super) fn damaged_commit(page: u64) -> Error {
    let problem = "an acknowledged commit needs it, so the database was left as it is; \
        restore a backup, or open it read-only and save what is left";
    Error::damaged(page, problem)
}

fn damaged_page(error: &Error) -> Option<PageNo> {
    if let ErrorKind::Damaged { page, .. } = error.kind() { Some(PageNo(*page)) } else { None }
}

fn is_damage(error: &Error) -> bool {
    damaged_page(error).is_some()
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
        Node::Overflow(link) => visit(&link, pages.overflow(&link)?),
        Node::Separator(_) => Ok(()),
        Node::Unreadable(_, error) => Err(error),
    }
}
