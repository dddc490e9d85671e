//! What one step of each [`Stage`] does.

use std::collections::VecDeque;

use super::Compactor;
use crate::admin::Progress;
use crate::compaction::reader_wait::Readers;
use crate::compaction::stage::{
    CUT, MIN_STEP_PAGES, RELEASE, RELEASES, Stage, excess, goal, releases, round, slack,
};
use crate::compaction::sweep::Sweep;
use crate::compaction::{eviction, scrub};
use crate::error::Result;
use crate::page::{CommitId, Meta, PageNo};
use crate::tree::SweepTarget;
use crate::txn::Relocator;

/// Repacking branches lets more leaves be repacked together, so it is done again while it saves much.
const MAX_REPACKINGS: u32 = 4;
/// Other writers can spoil a round, so it takes this many in a row that gain little to end the work.
const MAX_IDLE_ROUNDS: u32 = 2;

impl Compactor {
    /// Does one step of a stage, and puts back what is left of it.
    pub(super) fn run(&mut self, stage: Stage, stages: &mut VecDeque<Stage>) -> Result<()> {
        let mut avoided = self.full_disk.as_ref().map_or(Vec::new(), |(holes, _)| holes.clone());
        match stage {
            Stage::AwaitReaders(mark) => {
                let (head, mark) = (self.connection.head()?, mark.unwrap_or(self.connection.head_id()));
                if (self.settings.scrubs || excess(&head) > 0) && self.waits_for_readers(mark, stages)? {
                    stages.push_front(Stage::AwaitReaders(Some(mark)));
                }
                return Ok(());
            }
            Stage::PlanEviction => {
                let plan = eviction::plan(&self.connection, self.longest_stuck, self.limit())?;
                plan.into_iter().rev().for_each(|stage| stages.push_front(stage));
                return Ok(());
            }
            Stage::VerifySeparators(last) => {
                if let Some(sweep) = scrub::sweep_after(&self.connection, &last)? {
                    stages.push_front(Stage::RenewSeparators(sweep));
                }
                return Ok(());
            }
            Stage::EndRound => return self.end_round(stages),
            Stage::Release(_) | Stage::Cut(_) => self.free_replaced_pages()?,
            Stage::Evict(..) if self.full_disk.is_some() => return Ok(()),
            Stage::Evict(_, region) => avoided = vec![region],
            Stage::Erase(_) => avoided.clear(),
            _ => {}
        }
        let most = if let Stage::Release(step) = stage {
            releases(step, &self.connection.head()?)
        } else {
            RELEASES
        };
        let mut relocator = Relocator::begin(&self.cache, &avoided, most)?;
        let head = relocator.head().clone();
        let follows_others = std::mem::replace(&mut self.last_seen, head.id) != head.id;
        self.has_other_writers |= follows_others;
        let is_erasing = matches!(stage, Stage::Erase(_));
        let rest = self.work(&mut relocator, &head, stage, stages)?;
        // The WAL may lie anywhere. Whoever wants one makes another afterwards.
        let drops_wal = head.wal.is_some_and(|wal| {
            self.settings.scrubs || excess(&head) > 0 && wal.start.plus(wal.pages) > goal(&head)
        });
        let has_committed = relocator.finish(drops_wal)?;
        if has_committed {
            (self.last_commit, self.last_seen) = (head.id.next(), head.id.next());
        }
        // Without a new checkpoint, the last checkpoint would hold all that a writer who never syncs replaces, and the file would grow.
        if has_committed || follows_others {
            self.free_replaced_pages()?;
        }
        if is_erasing {
            // A cut would drop the zeros from the cache before the disk has them.
            self.connection.sync_free_pages()?;
            self.cut_ban.take_if(|_| rest.is_none());
        }
        rest.into_iter().for_each(|rest| stages.push_front(rest));
        Ok(())
    }

    /// Makes a checkpoint, so that neither synced meta page pins the pages that were replaced. Other writers go on meanwhile.
    fn free_replaced_pages(&self) -> Result<()> {
        self.connection.checkpoint(|_| true)
    }

    /// The part of a step that holds the writer lock. Returns what is left of the stage.
    fn work(
        &mut self,
        relocator: &mut Relocator,
        head: &Meta,
        stage: Stage,
        stages: &mut VecDeque<Stage>,
    ) -> Result<Option<Stage>> {
        let pages = self.step_pages();
        Ok(match stage {
            Stage::AwaitReaders(_) | Stage::PlanEviction | Stage::VerifySeparators(_) | Stage::EndRound => {
                unreachable!("it takes no lock")
            }
            Stage::Release(step) => (!relocator.release()?).then_some(Stage::Release(step + 1)),
            Stage::RenewSeparators(mut sweep) => match self.sweep(relocator, &mut sweep, pages)? {
                true => Some(Stage::RenewSeparators(sweep)),
                false => {
                    (self.has_other_writers || sweep.was_outrun).then_some(Stage::VerifySeparators(sweep))
                }
            },
            Stage::Evict(mut sweep, region) => {
                self.sweep(relocator, &mut sweep, pages)?.then_some(Stage::Evict(sweep, region))
            }
            Stage::Repack(mut sweep, before) => {
                // A reader keeps every page that is replaced, so going on could double the file.
                let is_growing = head.end > self.first_end.plus(pages)
                    && relocator.available_below(head.end, pages)? < pages;
                let mark = if is_growing { self.last_commit } else { CommitId(0) };
                if self.waits_for_readers(mark, stages)? {
                    Some(Stage::Repack(sweep, before))
                } else if self.readers.has_timed_out() {
                    None
                } else if self.sweep(relocator, &mut sweep, pages)? {
                    Some(Stage::Repack(sweep, before))
                } else {
                    // Where a writer outran the sweep, another would only find more of that writer's new pages.
                    let has_paid = sweep.pages_saved > head.used_pages() / 16 && !sweep.was_outrun;
                    (has_paid && before + 1 < MAX_REPACKINGS)
                        .then(|| Stage::Repack(self.new_sweep(sweep.target), before + 1))
                }
            }
            Stage::LowerValues(None) | Stage::LowerPages(None) if excess(head) == 0 => None,
            Stage::LowerValues(sweep) => {
                let mut sweep =
                    sweep.unwrap_or(self.new_sweep(SweepTarget::ValuesIn(goal(head)..PageNo::LIMIT)));
                let has_more = self.sweep(relocator, &mut sweep, pages)?;
                (self.stuck_pages, self.longest_stuck) = (sweep.stuck_pages, sweep.longest_stuck);
                has_more.then_some(Stage::LowerValues(Some(sweep)))
            }
            Stage::LowerPages(sweep) => {
                // The values that are stuck will need the room just below the goal.
                let from = PageNo(goal(head).0.saturating_sub(self.stuck_pages));
                let mut sweep = sweep.unwrap_or(self.new_sweep(SweepTarget::PagesIn(from..PageNo::LIMIT)));
                self.lower_pages(relocator, head, &mut sweep)?.then_some(Stage::LowerPages(Some(sweep)))
            }
            Stage::Cut(_) if self.cut_ban.is_some() => None,
            Stage::Cut(before) => {
                let len = self.connection.file().len()?;
                let is_long = len > self.connection.page_size().offset(head.end.plus(slack(head)));
                if self.waits_for_readers(if is_long { head.lowered_at } else { CommitId(0) }, stages)? {
                    Some(Stage::Cut(before))
                } else {
                    (relocator.trim()? && len < before).then_some(Stage::Cut(len))
                }
            }
            Stage::Erase(None) if relocator.erase_frames(pages)? => Some(Stage::Erase(None)),
            Stage::Erase(range) => {
                let file_end = PageNo(self.connection.page_size().pages_for(self.connection.file().len()?));
                let range = range.unwrap_or(PageNo(0)..file_end);
                let rest = scrub::erase_free_pages(&self.connection, relocator, range.clone(), pages)?;
                rest.map(|from| Stage::Erase(Some(from..range.end)))
            }
        })
    }

    fn end_round(&mut self, stages: &mut VecDeque<Stage>) -> Result<()> {
        if self.is_another_round_due(&self.connection.head()?) {
            round().into_iter().rev().for_each(|stage| stages.push_front(stage));
            if self.stuck_pages > 0 && self.full_disk.is_none() {
                stages.push_front(Stage::PlanEviction);
            }
            // Cutting the file has made room on the disk, perhaps.
            self.full_disk = None;
        }
        Ok(())
    }

    /// Takes one step of a sweep. Returns whether more of the sweep is left.
    fn sweep(&mut self, relocator: &mut Relocator, sweep: &mut Sweep, pages: u64) -> Result<bool> {
        let before = sweep.pages_handled;
        sweep.step(relocator, pages)?;
        let done = self.progress.done + self.connection.page_size().span(sweep.pages_handled - before);
        self.progress = Progress { done, total: self.progress.total.max(done + done / 16) };
        Ok(!sweep.is_over())
    }

    fn lower_pages(&mut self, relocator: &mut Relocator, head: &Meta, sweep: &mut Sweep) -> Result<bool> {
        let SweepTarget::PagesIn(range) = &mut sweep.target else { unreachable!("the stage made the sweep") };
        while range.start < head.end {
            let room = relocator.available_below(range.start, self.step_pages())?;
            if room >= MIN_STEP_PAGES {
                return self.sweep(relocator, sweep, room);
            }
            // Other writers have used up the room, or readers hold it.
            range.start = range.start.plus(slack(head));
        }
        Ok(false)
    }

    fn is_another_round_due(&mut self, head: &Meta) -> bool {
        let excess = excess(head);
        let has_gained = excess < self.least_excess - self.least_excess / 16;
        self.idle_rounds = if has_gained { 0 } else { self.idle_rounds + 1 };
        self.least_excess = self.least_excess.min(excess);
        excess > 0 && self.idle_rounds <= MAX_IDLE_ROUNDS
    }

    /// Returns whether the step must wait for a reader that is older than `mark`. When the wait times out, `stages` is cut
    /// down to what can be done in spite of that reader.
    fn waits_for_readers(&mut self, mark: CommitId, stages: &mut VecDeque<Stage>) -> Result<bool> {
        let readers = self.readers.poll(&self.connection, mark, self.settings.reader_timeout)?;
        if let Readers::TimedOut = readers {
            // A scrub that has erased the free pages has only its cut left.
            let erasure = self.erasure().filter(|_| self.cut_ban.is_some());
            *stages = [RELEASE, CUT].into_iter().chain(erasure).collect();
        }
        Ok(matches!(readers, Readers::Blocking))
    }
}
