//! Recovery's choice: a pure function from what was found to what to do.
//!
//! The head is the commit that leads furthest, counting its WAL records, among those whose unsynced pages all verify. No
//! commit is taken that is older than one which any meta page calls synced. If an acknowledged commit is damaged, readers
//! get what is left and writers are refused.

use std::cmp::Reverse;

use crate::collections::sort_by_key;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{Checkpoint, Outcome};
use crate::page::{CommitId, Meta, PageNo};
use crate::store::meta_pages::{MetaPages, SYNCED};
use crate::wal::Reach;

pub struct Found<'f> {
    pub metas: &'f MetaPages,
    /// There is at least one.
    pub candidates: Vec<Candidate<'f>>,
    /// `None` if the lock table is new, or was another data file's.
    pub memory: Option<Memory>,
    /// A commit that was found whole a moment ago, and whose pages need not be verified again.
    pub known: Option<&'f Meta>,
}

/// A meta page's commit, and how far the WAL leads from it.
#[derive(Clone, Copy)]
pub struct Candidate<'f> {
    pub meta: &'f Meta,
    /// `None` if it names no WAL.
    pub reach: Option<Reach>,
}

impl Candidate<'_> {
    fn last(&self) -> CommitId {
        self.reach.map_or(self.meta.id, |reach| reach.last)
    }
}

/// What the last connections left in the lock table. It is never synced, so after a restart it may be old or garbled.
#[derive(Clone, Copy)]
pub struct Memory {
    pub boot: Boot,
    pub is_same_device: bool,
    /// A sync failed, and no repair has followed. This is believed whatever the boot id, since a container may get a new
    /// one at each start and keep the cache.
    pub has_failed: bool,
    pub was_syncing: bool,
    pub head: CommitId,
    /// The newest commit, which may have been waiting for a sync.
    pub tip: CommitId,
    pub written_back: CommitId,
    pub checkpoint: Checkpoint,
    pub logged: CommitId,
    pub marked_clean: Option<CommitId>,
    /// The outcome of the last recovery, if only readers have had the database open since.
    pub unrepaired: Option<Outcome>,
    pub is_path_synced: bool,
}

/// Whether the machine has restarted since the lock table was filled in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Boot {
    Same,
    Other,
    /// The system has no boot id.
    Unknown,
}

pub struct Choice<'f> {
    pub head: &'f Meta,
    /// Which synced meta page must not be written next, and through which commit the pages are known to be on disk.
    pub checkpoint: Checkpoint,
    pub fallback: CommitId,
    /// The newest commit whose WAL record is known to be on disk.
    pub logged: CommitId,
    /// The last sync failed or was cut short, so the other synced meta page may not be on disk.
    pub was_interrupted: bool,
    pub is_path_synced: bool,
    pub outcome: Outcome,
}

/// `verify` checks the pages of a commit that were born after another, and fails with `Damaged` if one is. A `rescue` takes
/// the newest commit if none is whole.
pub fn choose<'f>(
    found: &Found<'f>,
    rescue: bool,
    verify: &dyn Fn(&Meta, CommitId) -> Result<()>,
) -> Result<Choice<'f>> {
    let Found { metas, candidates, memory, .. } = found;
    let (chosen, passed_over, is_rescued) = match newest_whole(found, verify) {
        Ok((chosen, passed_over)) => (chosen, passed_over, false),
        Err(error) if rescue && damaged_page(&error).is_some() => {
            let newest = candidates.iter().map(|candidate| candidate.meta).max_by_key(|meta| meta.id);
            (Candidate { meta: newest.expect("there is a candidate"), reach: None }, None, true)
        }
        Err(error) => return Err(error),
    };
    let (head, last) = (chosen.meta, chosen.last());
    let reaches = || candidates.iter().filter_map(|candidate| candidate.reach);
    let traces = metas
        .all()
        .map(|meta| meta.id)
        .chain(reaches().map(|reach| reach.newest_trace.max(reach.acknowledged)));
    let newest_trace = traces.fold(last, CommitId::max);
    let lost = memory.and_then(|memory| lost_commit(&memory, metas, last, newest_trace));
    let newest = newest_trace.max(lost.unwrap_or_default());
    // A crash can tear only records that were not synced.
    let lost_record = reaches().filter(|reach| reach.acknowledged > last).max_by_key(|reach| reach.last);
    let damage = match lost_record.map(|reach| reach.next_page) {
        _ if is_rescued => None,
        _ if lost.is_some() => {
            Some(passed_over.or(chosen.reach.map(|reach| reach.next_page)).unwrap_or(PageNo(0)))
        }
        None if found.known.is_none() => damage_in_last_sync(metas, head, verify)?,
        page => page,
    };

    let recent = memory.and_then(|memory| if_recent(memory, last));
    let has_failed = recent.is_some_and(|memory| memory.has_failed);
    let was_interrupted = recent.is_some_and(|memory| memory.has_failed || memory.was_syncing);
    let checkpoint = checkpoint_of(metas, head, recent.map(|memory| memory.checkpoint), was_interrupted);
    let is_clean = metas.are_clean()
        && metas.damaged == 0
        && !was_interrupted
        && [head.id.0, checkpoint.id] == [newest.0; 2];
    // Only a lock table of this boot can show that no deferred commit has gone without a trace.
    let is_intact = recent.is_some_and(|memory| {
        let was_in_doubt = memory.unrepaired.is_some_and(|outcome| outcome.ids_may_repeat);
        memory.boot == Boot::Same
            && !memory.has_failed
            && !was_in_doubt
            && [memory.head, newest] == [head.id; 2]
    });
    Ok(Choice {
        head,
        checkpoint,
        fallback: metas.oldest_synced().unwrap_or_default().min(CommitId(checkpoint.id)),
        logged: recent.map_or(last, |memory| memory.logged.min(last)),
        was_interrupted,
        is_path_synced: recent.is_some_and(|memory| memory.boot == Boot::Same && memory.is_path_synced),
        outcome: Outcome {
            base: (!is_clean).then_some(head.id.0),
            last: last.0,
            newest: newest.0,
            damaged_metas: metas.damaged as u64,
            damage: damage.map(|page| page.0),
            lost: lost.map(|id| id.0),
            is_rescued,
            ids_may_repeat: !is_clean && (!is_intact || metas.damaged > 0),
            has_failed,
        },
    })
}

/// Returns the best candidate that is whole, and the damaged page of the best that is not. Fails with that damage if none is whole.
fn newest_whole<'f>(
    Found { metas, candidates, memory, known }: &Found<'f>,
    verify: &dyn Fn(&Meta, CommitId) -> Result<()>,
) -> Result<(Candidate<'f>, Option<PageNo>)> {
    let has_restarted = memory.is_some_and(|memory| memory.boot == Boot::Other && !memory.has_failed);
    let (mut candidates, mut damage) = (candidates.clone(), None);
    // The best leads furthest, and among those has least to replay and to verify.
    sort_by_key(&mut candidates, |candidate| {
        Reverse((candidate.last(), candidate.meta.id, candidate.meta.synced_through))
    });
    for candidate @ Candidate { meta, .. } in candidates {
        // A power loss explains a synced meta page that is passed over, and the pins have kept the older pages. Otherwise
        // the file is damaged, and nothing that its meta pages say of those pages is taken on trust.
        let is_suspect = !has_restarted && metas.may_have_synced_after(meta.id);
        let after = if is_suspect { CommitId(0) } else { meta.synced_through };
        let ancestor = known.filter(|known| known.lineage == meta.lineage && known.id <= meta.id);
        match verify(meta, ancestor.map_or(after, |known| known.id.max(after))) {
            Ok(()) => return Ok((candidate, damage.as_ref().and_then(damaged_page))),
            Err(error) if damaged_page(&error).is_some() => damage = damage.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    Err(damage.expect("there is a candidate"))
}

/// Returns `memory` if it can be trusted to tell how far this file's syncs got. `last` is the file's last commit.
fn if_recent(memory: Memory, last: CommitId) -> Option<Memory> {
    // If the file has commits that the table never saw, the table is an old one that a power loss brought back, and its
    // failure has been repaired since.
    let seen = memory.tip.max(CommitId(memory.unrepaired.map_or(0, |outcome| outcome.last)));
    let has_failed = memory.has_failed && last <= seen.next();
    // A repair may have synced a later commit's pages, and then torn its only meta page. That says nothing of an older
    // commit's pages, so only the meta pages can tell which are on disk.
    let is_void = has_failed && memory.unrepaired.is_some() && memory.checkpoint.id > last.0;
    let checkpoint = Checkpoint { id: if is_void { 0 } else { memory.checkpoint.id }, ..memory.checkpoint };
    // Where boots cannot be told apart, only a failure is worth the risk that the table is old.
    let is_recent = (memory.boot == Boot::Same || has_failed) && checkpoint.id <= last.0;
    is_recent.then_some(Memory { has_failed, checkpoint, ..memory })
}

/// Returns a commit past `last` that was published in this boot. Even a deferred one was promised to survive a kill.
fn lost_commit(
    memory: &Memory,
    metas: &MetaPages,
    last: CommitId,
    newest_trace: CommitId,
) -> Option<CommitId> {
    let published =
        memory.head.max(CommitId(memory.unrepaired.and_then(|outcome| outcome.lost).unwrap_or(0)));
    let has_same_cache = memory.boot == Boot::Same && memory.is_same_device && !memory.has_failed;
    // A repair writes the synced meta page that is not the checkpoint, and its death may tear it. If that page was the only
    // record of a commit, its writer had died in the sync, before acknowledging it.
    let is_torn_by_repair = memory.unrepaired.is_some_and(|outcome| outcome.lost.is_none())
        && memory.was_syncing
        && metas.records[memory.checkpoint.other_page()].is_none();
    let has_left_a_trace = metas.damaged > usize::from(is_torn_by_repair) || newest_trace >= published;
    // If this is false, someone has put an older copy of the data file in its place, and no commit was lost.
    let is_of_this_copy = memory.marked_clean != Some(published) && has_left_a_trace;
    (has_same_cache && is_of_this_copy && published > last).then_some(published)
}

/// Verifies the pages that the newest synced commit added, if its receipt has spared the choice from doing so. Returns
/// the first that is damaged.
fn damage_in_last_sync(
    metas: &MetaPages,
    head: &Meta,
    verify: &dyn Fn(&Meta, CommitId) -> Result<()>,
) -> Result<Option<PageNo>> {
    let newest = metas
        .synced()
        .filter(|meta| meta.id <= head.id)
        .max_by_key(|meta| (meta.id, Reverse(meta.synced_through)));
    match newest
        .map(|meta| meta.synced_through)
        .filter(|&since| since < head.synced_through)
        .map(|since| verify(head, since))
    {
        None | Some(Ok(())) => Ok(None),
        Some(Err(error)) => damaged_page(&error).map(Some).ok_or(error),
    }
}

/// `recent` is the checkpoint that the last connections of this boot knew.
fn checkpoint_of(
    metas: &MetaPages,
    head: &Meta,
    recent: Option<Checkpoint>,
    was_interrupted: bool,
) -> Checkpoint {
    if let Some(last) = recent.filter(|&last| was_interrupted || last.id <= head.id.0 && metas.holds(last)) {
        // Pages that a meta page calls synced are on disk, even if that meta page is not.
        let synced = metas.all().map(|meta| meta.synced_through.0).fold(last.id, u64::max);
        return Checkpoint { id: synced.min(head.id.0), ..last };
    }
    let id_in = |page: &usize| metas.records[*page].as_ref().map(|meta| meta.id).filter(|&id| id <= head.id);
    Checkpoint { id: head.id.0, page: SYNCED.into_iter().max_by_key(id_in).unwrap_or(0) }
}

fn damaged_page(error: &Error) -> Option<PageNo> {
    if let ErrorKind::Damaged { page, .. } = error.kind() { Some(PageNo(*page)) } else { None }
}

#[cfg(test)]
#[path = "choice_tests.rs"]
mod tests;
