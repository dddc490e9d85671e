//! The state of a compaction in place: the queue of stages that are left, and the retries on a full disk.

mod steps;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::reader_wait::ReaderWait;
use super::stage::{CUT, MIN_STEP_PAGES, RELEASE, Stage, round};
use super::sweep::Sweep;
use super::sweep_limit::SweepLimit;
use crate::admin::Progress;
use crate::error::{Error, Result};
use crate::page::{CommitId, Fill, PageNo};
use crate::space::Extent;
use crate::store::{Connection, CutBan};
use crate::tree::SweepTarget;
use crate::txn::{Snapshot, WriterCache};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub scrubs: bool,
    /// How full to pack leaves, in percent. `None` suits each to its inserts.
    pub fill: Option<u8>,
    /// How long to wait for readers, in all.
    pub reader_timeout: Duration,
    pub step_bytes: u64,
}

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
    limit: Option<SweepLimit>,
    /// The commit that this compaction last saw or made, and whether anyone else has committed since the first step.
    last_seen: CommitId,
    has_other_writers: bool,
    /// Keeps every connection from cutting the file. A scrub holds it from its first step until it has erased the free pages.
    cut_ban: Option<CutBan>,
    /// What the last round could not move; see [`Sweep`].
    stuck_pages: u64,
    longest_stuck: u64,
    least_excess: u64,
    idle_rounds: u32,
    /// Once a write has found the disk full: the pages that have no blocks, and the pages that a step may write.
    full_disk: Option<(Vec<Extent>, u64)>,
    readers: ReaderWait,
    progress: Progress,
}

impl Compactor {
    pub fn new(connection: Arc<Connection>, cache: Arc<WriterCache>) -> Compactor {
        Compactor {
            settings: Settings {
                scrubs: false,
                fill: None,
                reader_timeout: Duration::from_secs(10),
                step_bytes: 2 << 20,
            },
            connection,
            cache,
            stages: None,
            first_end: PageNo(0),
            last_commit: CommitId(0),
            limit: None,
            last_seen: CommitId(0),
            has_other_writers: false,
            cut_ban: None,
            stuck_pages: 0,
            longest_stuck: 0,
            least_excess: u64::MAX,
            idle_rounds: 0,
            full_disk: None,
            readers: ReaderWait::default(),
            progress: Progress { done: 0, total: 0 },
        }
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn readers(&self) -> &ReaderWait {
        &self.readers
    }

    /// Returns whether there is more to do. After an error, the next call tries the same again.
    pub fn step(&mut self) -> Result<bool> {
        self.connection.check_writable()?;
        let mut stages = self.stages.clone().map_or_else(|| self.start(), Ok)?;
        let Some(stage) = stages.pop_front() else { return Ok(false) };
        self.refuse_snapshots()?;
        match self.run(stage, &mut stages) {
            Err(error) if error.is_out_of_room() => return self.retry_on_full_disk(error),
            result => result?,
        }
        if let Some((_, pages)) = &mut self.full_disk {
            *pages = pages.saturating_add(pages.div_ceil(4));
        }
        let has_more = !stages.is_empty();
        if !has_more {
            self.refuse_snapshots()?;
            self.progress.done = self.progress.total;
            self.connection.resizer().ask_to_pack_low(false);
        }
        self.stages = Some(stages);
        Ok(has_more)
    }

    /// A named snapshot keeps every page that it can see where it is, so moving pages would only make the file grow.
    fn refuse_snapshots(&self) -> Result<()> {
        if !self.connection.head()?.has_snapshots() {
            return Ok(());
        }
        self.connection.resizer().ask_to_pack_low(false);
        let head = Snapshot::new(&self.connection)?;
        let refused = head.snapshot_tree().require_none();
        head.remove_holder();
        refused
    }

    fn start(&mut self) -> Result<VecDeque<Stage>> {
        let fill = self.settings.fill.map(Fill::new).transpose()?;
        if self.settings.scrubs {
            self.cut_ban = Some(CutBan::new(&self.connection)?);
        }
        self.connection.reader_table().clear_dead()?;
        let (head, scrubs) = (self.connection.head()?, self.settings.scrubs);
        (self.first_end, self.last_commit, self.last_seen) = (head.end, head.id, head.id);
        self.limit = Some(SweepLimit::of(&head, fill.unwrap_or(Fill::FULL)));
        let pages = head.used_pages() * (2 + u64::from(scrubs));
        self.progress.total = self.connection.page_size().span(pages);
        let mut stages = VecDeque::from([RELEASE]);
        stages
            .extend(scrubs.then(|| Stage::RenewSeparators(self.new_sweep(SweepTarget::OldSeparators(None)))));
        stages.push_back(Stage::Repack(self.new_sweep(SweepTarget::SparsePages(fill)), 0));
        stages.extend(round());
        stages.extend(self.erasure());
        Ok(stages)
    }

    fn limit(&self) -> SweepLimit {
        self.limit.expect("the first step sets it")
    }

    fn new_sweep(&self, target: SweepTarget) -> Sweep {
        Sweep::new(target, self.limit())
    }

    fn erasure(&self) -> impl Iterator<Item = Stage> + use<> {
        let stages = [Stage::AwaitReaders(None), RELEASE, Stage::Erase(None), CUT];
        self.settings.scrubs.then_some(stages).into_iter().flatten()
    }

    fn step_pages(&self) -> u64 {
        let pages = self.settings.step_bytes / self.connection.page_size().span(1);
        self.full_disk
            .as_ref()
            .map_or(pages, |(_, most)| pages.min(*most))
            .clamp(MIN_STEP_PAGES, u32::MAX.into())
    }

    /// The disk is full. The step is tried again without the pages that have no blocks, and then in smaller steps.
    fn retry_on_full_disk(&mut self, error: Error) -> Result<bool> {
        if self.connection.check_writable().is_err() {
            return Err(error);
        }
        let (holes, pages) = (self.connection.holes()?, self.step_pages());
        if self.full_disk.replace((holes, pages / 2)).is_none() || pages > MIN_STEP_PAGES {
            return Ok(true);
        }
        self.full_disk = None;
        let advice = "too few of the file's free pages can be written for compaction to go on; \
            make a little room on the disk, or end the oldest readers";
        Err(io::Error::new(io::ErrorKind::StorageFull, format!("{}: {advice}", error.kind())).into())
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        if self.stages.as_ref().is_some_and(|stages| !stages.is_empty()) && !self.connection.is_inherited() {
            self.connection.resizer().ask_to_pack_low(false);
        }
    }
}
