//! Compaction in place: which stage follows which, and when to wait, to try again or to stop.
//!
//! Sparse pages are repacked first. Then come rounds, each of which moves overflow values and then pages out of the
//! tail, waits for the readers that still see them there, and cuts the file. A round that leaves values with no
//! hole to go to is followed by one that first empties a stretch of the file, so that its holes become one.
//!
//! A scrub renews separators before all that and erases the free pages after it, and only then cuts the file.
//!
//! Every stage ends whatever other writers do. A sweep has a [`Ration`], an erasure stops at the length that the file
//! had, releasing speeds up until it overtakes the writers, and cutting goes on only while the file gets shorter.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Progress, freelist, scrub};
use crate::error::{Error, Result};
use crate::page::{CommitId, Fill, Meta, PageNo};
use crate::space::Extent;
use crate::store::{Connection, CutBan, Reader};
use crate::tree::Quarry;
use crate::txn::{Mover, Ration, Snapshot, Sweep, WriterCache};

/// The fewest pages that a step is cut down to.
const LEAST_STEP: u64 = 4;
/// The due extents that a step releases, as a rule.
const RELEASES: u64 = 2048;
/// Repacking branches lets more leaves be repacked together, so it is done again while it saves much.
const MAX_REPACKINGS: u32 = 4;
/// Other writers can spoil a round, so it takes this many in a row that gain little to end the work.
const MAX_IDLE_ROUNDS: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub scrubs: bool,
    /// How full to pack leaves, in percent. `None` suits each to its inserts.
    pub fill: Option<u8>,
    /// How long to wait for readers, in all.
    pub patience: Duration,
    pub step_bytes: u64,
}

#[derive(Clone)]
enum Stage {
    /// Releases what is due, and lowers the end past a free tail. Holds the steps that it has taken.
    Tidy(u64),
    /// Holds how many times it has been done before.
    Repack(Sweep, u32),
    /// Replaces the separators that may be deleted keys.
    Renew(Sweep),
    /// Looks for the separators that this sweep has missed.
    Verify(Sweep),
    /// Chooses a stretch to empty for the values that are stuck.
    PlanEviction,
    /// Empties a stretch of the file, which no step may write to meanwhile.
    Evict(Sweep, Extent),
    /// These two get their sweeps when they begin, since the range depends on what came before.
    LowerValues(Option<Sweep>),
    LowerPages(Option<Sweep>),
    /// Waits for the readers that are older than a commit: the head when it begins.
    Await(Option<CommitId>),
    /// Cuts the file, which had this length before the last slice was cut.
    Cut(u64),
    /// Decides whether another round follows.
    EndRound,
    /// Zeroes the free pages of a range: all of the file when it begins.
    Erase(Option<Range<PageNo>>),
}

const TIDY: Stage = Stage::Tidy(0);
const CUT: Stage = Stage::Cut(u64::MAX);

pub struct Compactor {
    pub settings: Settings,
    connection: Arc<Connection>,
    cache: Arc<WriterCache>,
    /// `None` before the first step.
    stages: Option<VecDeque<Stage>>,
    /// The head's end and id at the first step. The id follows this compaction's commits.
    first_end: PageNo,
    last_commit: CommitId,
    /// The bound on each sweep, which the first step sets.
    ration: Option<Ration>,
    /// The commit that this compaction last saw or made, and whether anyone else has committed since the first step.
    last_seen: CommitId,
    has_company: bool,
    /// A scrub holds it from its first step until it has erased the free pages.
    cut_ban: Option<CutBan>,
    /// What the last round could not move; see [`Sweep`].
    stuck_pages: u64,
    longest_stuck: u64,
    least_excess: u64,
    idle_rounds: u32,
    /// Once a write has found the disk full: the pages that have no blocks, and the pages that a step may write.
    shortage: Option<(Vec<Extent>, u64)>,
    holder: Option<Reader>,
    waiting_since: Option<Instant>,
    waited: Duration,
    has_given_up: bool,
    progress: Progress,
}

/// The end that the file is to be brought down to. It leaves room for a few commits.
fn goal(head: &Meta) -> PageNo {
    PageNo(head.used_pages() + head.wal_pages() + slack(head))
}

fn slack(head: &Meta) -> u64 {
    head.used_pages() / 64 + 2 * LEAST_STEP
}

/// The pages beyond the goal, unless they are too few to trouble about.
fn excess(head: &Meta) -> u64 {
    Some(head.end.0.saturating_sub(goal(head).0)).filter(|&excess| excess > slack(head)).unwrap_or(0)
}

fn round() -> [Stage; 6] {
    [Stage::LowerValues(None), Stage::LowerPages(None), Stage::Await(None), TIDY, CUT, Stage::EndRound]
}

/// The due extents that step number `step` of a tidying may release. Once it has had the steps for all the free pages,
/// what is left was freed by other writers meanwhile, so it doubles its pace until it has overtaken them.
fn releases(step: u64, head: &Meta) -> u64 {
    RELEASES << step.saturating_sub(head.free_pages / RELEASES).min(32)
}

impl Compactor {
    pub fn new(connection: Arc<Connection>, cache: Arc<WriterCache>) -> Compactor {
        Compactor {
            settings: Settings {
                scrubs: false,
                fill: None,
                patience: Duration::from_secs(10),
                step_bytes: 2 << 20,
            },
            connection,
            cache,
            stages: None,
            first_end: PageNo(0),
            last_commit: CommitId(0),
            ration: None,
            last_seen: CommitId(0),
            has_company: false,
            cut_ban: None,
            stuck_pages: 0,
            longest_stuck: 0,
            least_excess: u64::MAX,
            idle_rounds: 0,
            shortage: None,
            holder: None,
            waiting_since: None,
            waited: Duration::ZERO,
            has_given_up: false,
            progress: Progress { done: 0, total: 0 },
        }
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The reader that is being waited for, or that was given up on.
    pub fn holder(&self) -> Option<Reader> {
        self.holder
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting_since.is_some()
    }

    /// Tells whether there is more to do. After an error, the next call tries the same again.
    pub fn step(&mut self) -> Result<bool> {
        self.connection.check_writable()?;
        let mut stages = self.stages.clone().map_or_else(|| self.start(), Ok)?;
        let Some(stage) = stages.pop_front() else { return Ok(false) };
        match self.run(stage, &mut stages) {
            Err(error) if error.is_out_of_room() => return self.make_do(error),
            result => result?,
        }
        if let Some((_, pages)) = &mut self.shortage {
            *pages = pages.saturating_add(pages.div_ceil(4));
        }
        let has_more = !stages.is_empty();
        if !has_more {
            self.progress.done = self.progress.total;
            self.connection.resizer().ask_to_pack_low(false);
        }
        self.stages = Some(stages);
        Ok(has_more)
    }

    fn start(&mut self) -> Result<VecDeque<Stage>> {
        let fill = self.settings.fill.map(Fill::new).transpose()?;
        if self.settings.scrubs {
            self.cut_ban = Some(CutBan::new(&self.connection)?);
        }
        self.connection.reader_table().clear_dead()?;
        let (head, scrubs) = (self.connection.head()?, self.settings.scrubs);
        (self.first_end, self.last_commit, self.last_seen) = (head.end, head.id, head.id);
        self.ration = Some(Ration::of(&head, fill.unwrap_or(Fill::FULL)));
        let pages = head.used_pages() * (2 + u64::from(scrubs));
        self.progress.total = self.connection.page_size().span(pages);
        let mut stages = VecDeque::from([TIDY]);
        stages.extend(scrubs.then(|| Stage::Renew(self.new_sweep(Quarry::OldSeparators(None)))));
        stages.push_back(Stage::Repack(self.new_sweep(Quarry::SparsePages(fill)), 0));
        stages.extend(round());
        stages.extend(self.erasure());
        Ok(stages)
    }

    fn ration(&self) -> Ration {
        self.ration.expect("the first step sets it")
    }

    fn new_sweep(&self, quarry: Quarry) -> Sweep {
        Sweep::new(quarry, self.ration())
    }

    fn erasure(&self) -> impl Iterator<Item = Stage> + use<> {
        let stages = [Stage::Await(None), TIDY, Stage::Erase(None), CUT];
        self.settings.scrubs.then_some(stages).into_iter().flatten()
    }

    fn step_pages(&self) -> u64 {
        let pages = self.settings.step_bytes / self.connection.page_size().span(1);
        self.shortage.as_ref().map_or(pages, |(_, most)| pages.min(*most)).clamp(LEAST_STEP, u32::MAX.into())
    }

    /// The disk is full. The step is tried again without the pages that have no blocks, and then in smaller steps.
    fn make_do(&mut self, error: Error) -> Result<bool> {
        if self.connection.check_writable().is_err() {
            return Err(error);
        }
        let (holes, pages) = (self.connection.holes()?, self.step_pages());
        if self.shortage.replace((holes, pages / 2)).is_none() || pages > LEAST_STEP {
            return Ok(true);
        }
        self.shortage = None;
        let advice = "too few of the file's free pages can be written for compaction to go on; \
            make a little room on the disk, or end the oldest readers";
        Err(io::Error::new(io::ErrorKind::StorageFull, format!("{}: {advice}", error.kind())).into())
    }

    /// Does one step of a stage, and puts back what is left of it.
    fn run(&mut self, stage: Stage, stages: &mut VecDeque<Stage>) -> Result<()> {
        let mut avoided = self.shortage.as_ref().map_or(Vec::new(), |(holes, _)| holes.clone());
        match stage {
            Stage::Await(mark) => {
                let (head, mark) = (self.connection.head()?, mark.unwrap_or(self.connection.head_id()));
                if (self.settings.scrubs || excess(&head) > 0) && self.waits_for_readers(mark, stages)? {
                    stages.push_front(Stage::Await(Some(mark)));
                }
                return Ok(());
            }
            Stage::PlanEviction => {
                self.eviction()?.into_iter().rev().for_each(|stage| stages.push_front(stage));
                return Ok(());
            }
            Stage::Verify(last) => {
                if let Some(sweep) = scrub::sweep_after(&self.connection, &last)? {
                    stages.push_front(Stage::Renew(sweep));
                }
                return Ok(());
            }
            Stage::EndRound => return self.end_round(stages),
            Stage::Tidy(_) | Stage::Cut(_) => self.free_replaced_pages()?,
            Stage::Evict(..) if self.shortage.is_some() => return Ok(()),
            Stage::Evict(_, stretch) => avoided = vec![stretch],
            Stage::Erase(_) => avoided.clear(),
            _ => {}
        }
        let most =
            if let Stage::Tidy(step) = stage { releases(step, &self.connection.head()?) } else { RELEASES };
        let mut mover = Mover::begin(&self.cache, &avoided, most)?;
        let head = mover.head().clone();
        let follows_others = std::mem::replace(&mut self.last_seen, head.id) != head.id;
        self.has_company |= follows_others;
        let is_erasing = matches!(stage, Stage::Erase(_));
        let rest = self.work(&mut mover, &head, stage, stages)?;
        // The WAL may lie anywhere. Whoever wants one makes another afterwards.
        let drops_wal = head.wal.is_some_and(|wal| {
            self.settings.scrubs || excess(&head) > 0 && wal.start.plus(wal.pages) > goal(&head)
        });
        let has_committed = mover.finish(drops_wal)?;
        if has_committed {
            (self.last_commit, self.last_seen) = (head.id.next(), head.id.next());
        }
        // Without it, the last checkpoint would hold all that a writer who never syncs replaces, and the file would grow.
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

    /// Both synced meta pages must move on for that. Other writers go on meanwhile.
    fn free_replaced_pages(&self) -> Result<()> {
        self.connection.checkpoint(|_| true)
    }

    /// The part of a step that holds the writer lock. Gives what is left of the stage.
    fn work(
        &mut self,
        mover: &mut Mover,
        head: &Meta,
        stage: Stage,
        stages: &mut VecDeque<Stage>,
    ) -> Result<Option<Stage>> {
        let pages = self.step_pages();
        Ok(match stage {
            Stage::Await(_) | Stage::PlanEviction | Stage::Verify(_) | Stage::EndRound => {
                unreachable!("it takes no lock")
            }
            Stage::Tidy(step) => (!mover.tidy()?).then_some(Stage::Tidy(step + 1)),
            Stage::Renew(mut sweep) => match self.sweep(mover, &mut sweep, pages)? {
                true => Some(Stage::Renew(sweep)),
                false => (self.has_company || sweep.was_outrun).then_some(Stage::Verify(sweep)),
            },
            Stage::Evict(mut sweep, stretch) => {
                self.sweep(mover, &mut sweep, pages)?.then_some(Stage::Evict(sweep, stretch))
            }
            Stage::Repack(mut sweep, before) => {
                // A reader keeps every page that is replaced, so going on could double the file.
                let is_growing =
                    head.end > self.first_end.plus(pages) && mover.usable_below(head.end, pages)? < pages;
                let mark = if is_growing { self.last_commit } else { CommitId(0) };
                if self.waits_for_readers(mark, stages)? {
                    Some(Stage::Repack(sweep, before))
                } else if self.has_given_up {
                    None
                } else if self.sweep(mover, &mut sweep, pages)? {
                    Some(Stage::Repack(sweep, before))
                } else {
                    // Where a writer outran the sweep, another would only find more of that writer's new pages.
                    let has_paid = sweep.pages_saved > head.used_pages() / 16 && !sweep.was_outrun;
                    (has_paid && before + 1 < MAX_REPACKINGS)
                        .then(|| Stage::Repack(self.new_sweep(sweep.quarry), before + 1))
                }
            }
            Stage::LowerValues(None) | Stage::LowerPages(None) if excess(head) == 0 => None,
            Stage::LowerValues(sweep) => {
                let mut sweep = sweep.unwrap_or(self.new_sweep(Quarry::ValuesIn(goal(head)..PageNo::LIMIT)));
                let has_more = self.sweep(mover, &mut sweep, pages)?;
                (self.stuck_pages, self.longest_stuck) = (sweep.stuck_pages, sweep.longest_stuck);
                has_more.then_some(Stage::LowerValues(Some(sweep)))
            }
            Stage::LowerPages(sweep) => {
                // The values that are stuck will need the room just below the goal.
                let from = PageNo(goal(head).0.saturating_sub(self.stuck_pages));
                let mut sweep = sweep.unwrap_or(self.new_sweep(Quarry::PagesIn(from..PageNo::LIMIT)));
                self.lower_pages(mover, head, &mut sweep)?.then_some(Stage::LowerPages(Some(sweep)))
            }
            Stage::Cut(_) if self.cut_ban.is_some() => None,
            Stage::Cut(before) => {
                let len = self.connection.file().len()?;
                let is_long = len > self.connection.page_size().offset(head.end.plus(slack(head)));
                if self.waits_for_readers(if is_long { head.lowered_at } else { CommitId(0) }, stages)? {
                    Some(Stage::Cut(before))
                } else {
                    (mover.trim()? && len < before).then_some(Stage::Cut(len))
                }
            }
            Stage::Erase(range) => {
                let file_end = PageNo(self.connection.page_size().pages_for(self.connection.file().len()?));
                let range = range.unwrap_or(PageNo(0)..file_end);
                mover.erase(range.clone(), pages)?.map(|from| Stage::Erase(Some(from..range.end)))
            }
        })
    }

    fn end_round(&mut self, stages: &mut VecDeque<Stage>) -> Result<()> {
        if self.is_another_round_due(&self.connection.head()?) {
            round().into_iter().rev().for_each(|stage| stages.push_front(stage));
            if self.stuck_pages > 0 && self.shortage.is_none() {
                stages.push_front(Stage::PlanEviction);
            }
            // Cutting the file has made room on the disk, perhaps.
            self.shortage = None;
        }
        Ok(())
    }

    /// Tells whether there is more of it.
    fn sweep(&mut self, mover: &mut Mover, sweep: &mut Sweep, pages: u64) -> Result<bool> {
        let before = sweep.pages_handled;
        mover.sweep(sweep, pages)?;
        let done = self.progress.done + self.connection.page_size().span(sweep.pages_handled - before);
        self.progress = Progress { done, total: self.progress.total.max(done + done / 16) };
        Ok(!sweep.is_over())
    }

    fn lower_pages(&mut self, mover: &mut Mover, head: &Meta, sweep: &mut Sweep) -> Result<bool> {
        let Quarry::PagesIn(range) = &mut sweep.quarry else { unreachable!("the stage made the sweep") };
        while range.start < head.end {
            let room = mover.usable_below(range.start, self.step_pages())?;
            if room >= LEAST_STEP {
                return self.sweep(mover, sweep, room);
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

    /// The stages that make a hole where there is least to move away. The file may grow by that much meanwhile.
    fn eviction(&self) -> Result<Vec<Stage>> {
        let snapshot = Snapshot::new(&self.connection)?;
        let len = (snapshot.meta().end.0 / 8).max(self.longest_stuck + 2 * slack(snapshot.meta()));
        let stretch = freest_stretch(&snapshot, len);
        snapshot.remove_holder();
        let Some(stretch) = stretch? else { return Ok(Vec::new()) };
        let evict = |quarry| Stage::Evict(Sweep::evicting(quarry, self.ration()), stretch);
        let range = stretch.start..stretch.end();
        Ok(vec![
            evict(Quarry::ValuesIn(range.clone())),
            evict(Quarry::PagesIn(range)),
            Stage::Await(None),
            TIDY,
        ])
    }

    /// Whether a reader is older than `mark`, and there is patience left for it. When that runs out, the stages
    /// are cut down to what can be done all the same.
    fn waits_for_readers(&mut self, mark: CommitId, stages: &mut VecDeque<Stage>) -> Result<bool> {
        if self.has_given_up {
            return Ok(false);
        }
        let readers =
            self.connection.reader_table().list()?.into_iter().filter(|(reader, _)| reader.id < mark.0);
        let (alive, dead): (Vec<_>, Vec<_>) = readers.partition(|(_, is_alive)| *is_alive);
        if !dead.is_empty() {
            self.connection.reader_table().clear_dead()?;
        }
        self.holder = alive.into_iter().map(|(reader, _)| reader).min_by_key(|reader| reader.id);
        let now = Instant::now();
        self.waited += self.waiting_since.take().map_or(Duration::ZERO, |since| now - since);
        if self.holder.is_some() && self.waited >= self.settings.patience {
            self.has_given_up = true;
            // A scrub that has erased the free pages has only its cut left.
            let erasure = self.erasure().filter(|_| self.cut_ban.is_some());
            *stages = [TIDY, CUT].into_iter().chain(erasure).collect();
        } else if self.holder.is_some() {
            self.waiting_since = Some(now);
            self.connection.resizer().ask_to_pack_low(true);
        }
        Ok(self.waiting_since.is_some() || !dead.is_empty() && !self.has_given_up)
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        if self.stages.as_ref().is_some_and(|stages| !stages.is_empty()) && !self.connection.is_inherited() {
            self.connection.resizer().ask_to_pack_low(false);
        }
    }
}

/// The `len` adjacent pages that have the most free ones among them, and the lowest such.
fn freest_stretch(snapshot: &Snapshot, len: u64) -> Result<Option<Extent>> {
    let list = freelist(snapshot.meta(), snapshot.pages())?;
    let mut runs = Vec::from_iter(list.groups().iter().flat_map(|group| group.runs().iter().cloned()));
    runs.sort_unstable_by_key(|run| run.start);
    let (mut best, mut past, mut free) = (None::<(u64, u64)>, 0, 0);
    for first in &runs {
        while let Some(run) = runs.get(past).filter(|run| run.start < first.start + len) {
            (past, free) = (past + 1, free + run.end - run.start);
        }
        let inside = free.saturating_sub(runs[past - 1].end.saturating_sub(first.start + len));
        best = best.filter(|(most, _)| *most >= inside).or(Some((inside, first.start)));
        free -= first.end - first.start;
    }
    // The file's growth must not be part of it.
    Ok(best.map(|(_, start)| Extent { start: PageNo(start), len: len.min(snapshot.meta().end.0 - start) }))
}
