//! Scripts: the steps that a run can take, its setup, and random choices of steps.

use std::time::Duration;

use fastrand::Rng;
use mdbx_store::Durability;
use mdbx_store::raw::WalPolicy;

use crate::content::Change;
use crate::machine::Call;

/// What one of the two writing processes does. It opens the database first if need be.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Commit(Durability, Change),
    Abort(Change),
    Sync,
    Close,
    Die,
    /// Takes a snapshot, and checks and releases the last one.
    Read,
    /// A third process opens the database read-only, or closes it.
    Watch,
    /// A sync, while the other process makes deferred commits inside this call.
    SyncAgainstCommits(Call),
    CloseAgainstCommits(Call),
    /// A commit, while the other process syncs inside this call.
    CommitAgainstSync(Durability, Call),
    /// While nobody has the database open, so that only a replay finds the logged commits.
    LoseUnsyncedMetas,
    Checkpoint,
    /// A checkpoint, while the other process makes synced commits inside this call.
    CheckpointAgainstCommits(Call),
    /// A synced commit, while the other process makes a checkpoint inside this call.
    CommitAgainstCheckpoint(Call),
    /// A step in preparing a new WAL, while the other process makes synced commits inside its write.
    PrepareAgainstCommits,
    /// A synced commit, while the other process prepares the WAL inside the write of its record.
    CommitAgainstPreparation,
    WriteBack,
    /// A write-back, while the other process makes commits inside this call.
    WriteBackAgainstCommits(Durability, Call),
    /// A commit, while the other process makes a write-back inside this call.
    CommitAgainstWriteBack(Durability, Call),
    /// A synced commit, while threads of the other process join in inside this call.
    Group(Call, &'static [Follower]),
    /// A commit for which a safeguard is patched out of the lock table.
    CommitWithout(Safeguard, Durability),
    /// A whole compaction in small steps, between which the other process commits now and then.
    Compact {
        scrub: bool,
    },
}

impl Step {
    pub fn is_race(self) -> bool {
        matches!(
            self,
            Step::SyncAgainstCommits(_)
                | Step::CloseAgainstCommits(_)
                | Step::CommitAgainstSync(..)
                | Step::CheckpointAgainstCommits(_)
                | Step::CommitAgainstCheckpoint(_)
                | Step::PrepareAgainstCommits
                | Step::CommitAgainstPreparation
                | Step::WriteBackAgainstCommits(..)
                | Step::CommitAgainstWriteBack(..)
                | Step::Group(..)
                | Step::Compact { .. }
        )
    }
}

/// What a thread does while a commit of the other process has not been published.
#[derive(Clone, Copy, Debug)]
pub enum Follower {
    Commit(Durability, Change),
    /// Commits a transaction that changes nothing, but has seen the pending commit.
    CommitNothing,
    Read,
    /// Reads once the leader has published its own commit, and before the next leader has.
    ReadAfterPublication,
    Checkpoint,
    Close,
    /// Takes the leader's pin away.
    Unpin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// The pins of the synced meta pages.
    CheckpointsPin,
    WrittenBackPin,
    Seal,
}

pub type Script = Vec<(usize, Step)>;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub page_size: usize,
    pub write_budget: usize,
    pub sync_interval: Option<Duration>,
    pub log: Option<WalPolicy>,
    /// How long a call waits for its rival, if there is a WAL. Only then can a rival come to need a lock that the call holds.
    pub patience: Duration,
    /// Whether there may be named snapshots.
    pub has_snapshots: bool,
}

impl Default for Setup {
    fn default() -> Setup {
        Setup {
            page_size: 4096,
            write_budget: 1 << 28,
            sync_interval: None,
            log: None,
            patience: Duration::from_millis(20),
            has_snapshots: false,
        }
    }
}

impl Setup {
    pub fn any_step(&self, rng: &mut Rng) -> (usize, Step) {
        let (who, step) = if self.log.is_some() { any_step_with_a_log(rng) } else { any_step(rng) };
        (who, if self.has_snapshots { with_snapshots(step, rng) } else { step })
    }

    pub fn patience(&self) -> Duration {
        if self.log.is_some() { self.patience } else { Duration::from_secs(60) }
    }

    pub fn has_threads(&self) -> bool {
        self.sync_interval.is_some() || self.log.is_none_or(|policy| policy.in_background)
    }
}

/// Any step that needs no special setup.
pub fn any_step(rng: &mut Rng) -> (usize, Step) {
    let durability = if rng.u32(..3) == 0 { Durability::Synced } else { Durability::Deferred };
    let in_sync = if rng.bool() { Call::Sync } else { Call::WriteMeta };
    // A synced commit writes its meta page under the sync lock.
    let in_commit =
        if durability == Durability::Deferred && rng.bool() { Call::WriteMeta } else { Call::WritePages };
    let step = match rng.u32(..24) {
        0..10 => Step::Commit(durability, Change::Random(rng.usize(..16))),
        10 => Step::Commit(durability, Change::Frames),
        11 => Step::Abort(Change::Random(20)),
        12 | 13 => Step::Sync,
        14 | 15 => Step::Close,
        16 => Step::Die,
        17 => Step::Read,
        18 => Step::Watch,
        19 | 20 => Step::SyncAgainstCommits(in_sync),
        21 => Step::CloseAgainstCommits(in_sync),
        _ => Step::CommitAgainstSync(durability, in_commit),
    };
    (rng.usize(..2), step)
}

/// Mostly small commits, so that a WAL is made and used between the steps that end or pass it.
fn any_step_with_a_log(rng: &mut Rng) -> (usize, Step) {
    let durability = if rng.u32(..3) == 0 { Durability::Deferred } else { Durability::Synced };
    let step = match rng.u32(..44) {
        0..14 => Step::Commit(durability, Change::Random(rng.usize(..8))),
        14..20 => Step::Commit(durability, Change::Overwrite(rng.usize(..4))),
        20 => Step::Commit(durability, Change::Inflate(rng.usize(..80 << 10))),
        21 => Step::Checkpoint,
        22 | 23 => Step::CheckpointAgainstCommits(
            rng.choice([Call::WritePages, Call::Sync, Call::WriteMeta, Call::SyncMetas]).unwrap(),
        ),
        24 => Step::CommitAgainstCheckpoint(
            rng.choice([Call::WritePages, Call::WriteRecord, Call::SyncWal]).unwrap(),
        ),
        25 => Step::Watch,
        26 | 27 => Step::PrepareAgainstCommits,
        28 => Step::CommitAgainstPreparation,
        29 => Step::WriteBack,
        30 => Step::WriteBackAgainstCommits(
            durability,
            rng.choice([Call::WritePages, Call::WriteMeta]).unwrap(),
        ),
        31 => {
            Step::CommitAgainstWriteBack(durability, rng.choice([Call::WriteRecord, Call::SyncWal]).unwrap())
        }
        32..35 => Step::Group(
            rng.choice([Call::WriteRecord, Call::SyncWal, Call::SyncWal, Call::WriteReceipt]).unwrap(),
            rng.choice(GROUPS).unwrap(),
        ),
        35 => Step::CommitAgainstSync(durability, Call::WriteRecord),
        36 => Step::SyncAgainstCommits(Call::SyncWal),
        _ => return any_step(rng),
    };
    (rng.usize(..2), step)
}

/// Replaces a third of the steps by changes to named snapshots.
fn with_snapshots(step: Step, rng: &mut Rng) -> Step {
    let (durability, number) = (rng.choice([Durability::Synced, Durability::Deferred]).unwrap(), rng.u8(..2));
    match (rng.u32(..21), step) {
        (0..3, _) => Step::Commit(durability, Change::Name(number, rng.usize(..8))),
        (3..5, _) => Step::Commit(durability, Change::Unname(number)),
        (5..7, _) => Step::Commit(durability, Change::Restore(number)),
        // Closing may make a commit, whose id would not be known in a race.
        (_, Step::CloseAgainstCommits(_) | Step::Group(_, [Follower::Close])) => Step::Close,
        _ => step,
    }
}

pub const FOLLOWER: Follower = Follower::Commit(Durability::Synced, Change::Overwrite(2));

/// Each kind of commit behind a pending one, and all else that has to wait for it or must not see it.
pub const GROUPS: [&[Follower]; 8] = [
    &[FOLLOWER],
    &[FOLLOWER, FOLLOWER, FOLLOWER, Follower::Read, Follower::ReadAfterPublication],
    &[Follower::Commit(Durability::Deferred, Change::Overwrite(2))],
    &[Follower::Commit(Durability::Synced, Change::Inflate(40 << 10))],
    &[Follower::Commit(Durability::Deferred, Change::Inflate(40 << 10))],
    &[Follower::CommitNothing],
    &[FOLLOWER, Follower::Checkpoint, FOLLOWER],
    &[Follower::Close],
];
