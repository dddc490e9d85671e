//! Recovery's choice for each kind of stop. Commit N has one page of its own, page 100 + N, and keeps all older ones.

use super::*;
use crate::page::{Identity, PageSize, Wal};

/// A meta page as its commit and the commit that it is synced through, or else blank or torn.
#[derive(Clone, Copy, PartialEq)]
enum Page {
    At(u64, u64),
    Blank,
    Torn,
}
use Page::*;

/// What the lock table remembers, with the head that it had published and its checkpoint in meta page 0.
#[derive(Clone, Copy)]
enum Stop {
    NoLockFile,
    PowerLoss,
    Kill { head: u64, checkpoint: u64 },
    FailedSync { head: u64, checkpoint: u64 },
    KillInRepair { head: u64 },
    KillInRepairOfFailedSync { head: u64 },
}
use Stop::*;

#[derive(Debug, PartialEq)]
enum Verdict {
    Clean(u64),
    /// The commit that is opened, and the one that was rolled back, if any.
    Opens(u64, Option<u64>),
    /// The commit that readers get, and the page for which writers are refused.
    ReadOnly(u64, u64),
    Refused(u64),
}
use Verdict::*;

struct Case {
    metas: [Page; 4],
    stop: Stop,
    /// The commits whose pages are damaged.
    damaged: &'static [u64],
    /// The last commit that the WAL leads to from commit 5, the newest of which it has a trace, and the newest that it calls
    /// synced. Each takes one block.
    wal: Option<[u64; 3]>,
}

fn case(metas: [Page; 4], stop: Stop, damaged: &'static [u64]) -> Case {
    Case { metas, stop, damaged, wal: None }
}

fn logged(unsynced: Page, damaged: &'static [u64], wal: [u64; 3]) -> Case {
    Case { metas: [At(5, 5), At(5, 5), unsynced, Blank], stop: PowerLoss, damaged, wal: Some(wal) }
}

fn memory(stop: Stop) -> Option<Memory> {
    let (boot, has_failed, head, id) = match stop {
        NoLockFile => return None,
        PowerLoss => (Boot::Other, false, 0, 0),
        Kill { head, checkpoint } => (Boot::Same, false, head, checkpoint),
        FailedSync { head, checkpoint } => (Boot::Other, true, head, checkpoint),
        KillInRepair { head } => (Boot::Same, false, head, head),
        KillInRepairOfFailedSync { head } => (Boot::Same, true, head, head),
    };
    Some(Memory {
        boot,
        is_same_device: true,
        has_failed,
        was_syncing: matches!(stop, KillInRepair { .. }),
        head: CommitId(head),
        tip: CommitId(head),
        written_back: CommitId(head),
        checkpoint: Checkpoint { id, page: 0 },
        logged: CommitId(0),
        marked_clean: None,
        unrepaired: matches!(stop, KillInRepair { .. } | KillInRepairOfFailedSync { .. })
            .then(Outcome::default),
        is_path_synced: false,
    })
}

fn decide<T>(case: &Case, rescue: bool, look: impl FnOnce(Result<Choice<'_>>) -> T) -> T {
    let (identity, position) = (Identity::new(PageSize::DEFAULT), |id: u64| (id - 5) << 12);
    let records = case.metas.map(|page| {
        let At(id, synced) = page else { return None };
        let wal = case.wal.map(|_| Wal { position: position(id), ..Wal::new(PageNo(10), 16, 7) });
        Some(Meta {
            id: CommitId(id),
            synced_through: CommitId(synced),
            wal,
            ..Meta::empty(identity, 1, None)
        })
    });
    let metas = MetaPages::of_records(records, case.metas.iter().filter(|page| **page == Torn).count());
    let reach = case.wal.map(|[last, newest, acknowledged]| Reach {
        last: CommitId(last),
        next_page: PageNo(10 + last - 5),
        newest_trace: CommitId(newest),
        acknowledged: CommitId(acknowledged),
    });
    let candidates =
        metas.candidates().map(|meta| Candidate { meta, reach: reach.filter(|_| meta.id.0 == 5) }).collect();
    let verify = |meta: &Meta, after: CommitId| match case
        .damaged
        .iter()
        .find(|id| (after.0 + 1..=meta.id.0).contains(id))
    {
        Some(id) => Err(Error::damaged(100 + id, "a test says so")),
        None => Ok(()),
    };
    look(choose(
        &Found { metas: &metas, candidates, memory: memory(case.stop), known: None },
        rescue,
        &verify,
    ))
}

fn verdict(choice: Result<Choice<'_>>) -> Verdict {
    match choice.map(|choice| choice.outcome) {
        Err(error) => Refused(damaged_page(&error).unwrap().0),
        Ok(Outcome { damage: Some(page), last, .. }) => ReadOnly(last, page),
        Ok(Outcome { base: None, last, .. }) => Clean(last),
        Ok(Outcome { last, newest, .. }) => Opens(last, (newest > last).then_some(newest)),
    }
}

#[test]
fn each_kind_of_stop_has_its_verdict() {
    let closed = [At(5, 5), At(5, 5), Blank, Blank];
    let syncing = [At(4, 3), At(5, 4), Blank, Blank];
    let receipted = [At(5, 4), At(5, 5), Blank, Blank];
    let deferred = [At(5, 5), At(5, 5), At(6, 5), At(7, 5)];
    let table = [
        ("a closed file", case(closed, NoLockFile, &[]), Clean(5)),
        ("damage in a closed file is left for its reader to find", case(closed, NoLockFile, &[5]), Clean(5)),
        ("one torn meta page", case([Torn, At(5, 5), Blank, Blank], NoLockFile, &[]), Opens(5, None)),
        ("a sync that got through", case(syncing, PowerLoss, &[]), Opens(5, None)),
        ("a sync that was cut short", case(syncing, PowerLoss, &[5]), Opens(4, Some(5))),
        ("a restart spares older pages a look", case(syncing, PowerLoss, &[5, 2]), Opens(4, Some(5))),
        ("without a restart they are suspect", case(syncing, NoLockFile, &[5, 2]), Refused(105)),
        ("a receipt", case(receipted, PowerLoss, &[]), Opens(5, None)),
        ("damage behind a receipt", case(receipted, PowerLoss, &[5]), ReadOnly(5, 105)),
        ("deferred commits that got through", case(deferred, PowerLoss, &[]), Opens(7, None)),
        ("deferred commits that a power loss took", case(deferred, PowerLoss, &[6]), Opens(5, Some(7))),
        (
            "a damaged deferred commit after a kill",
            case(deferred, Kill { head: 7, checkpoint: 5 }, &[7]),
            ReadOnly(6, 107),
        ),
        (
            "one that was never published",
            case(deferred, Kill { head: 6, checkpoint: 5 }, &[7]),
            Opens(6, Some(7)),
        ),
        (
            "one that a failed sync lost",
            case(deferred, FailedSync { head: 7, checkpoint: 5 }, &[7]),
            Opens(6, Some(7)),
        ),
        (
            "a synced commit whose only meta page is damaged after a kill",
            case([At(5, 5), Torn, Blank, Blank], Kill { head: 6, checkpoint: 6 }, &[]),
            ReadOnly(5, 0),
        ),
        (
            "one that nobody acknowledged, whose only meta page a repair tore",
            case([At(5, 5), Torn, Blank, Blank], KillInRepair { head: 6 }, &[]),
            Opens(5, None),
        ),
        (
            "a deferred commit whose meta page is damaged as well",
            case([At(5, 5), Torn, Torn, Blank], KillInRepair { head: 6 }, &[]),
            ReadOnly(5, 0),
        ),
        ("an older copy in the file's place", case(closed, Kill { head: 9, checkpoint: 9 }, &[]), Clean(5)),
        ("a replay", logged(Blank, &[], [8, 8, 8]), Opens(8, None)),
        ("a replay makes up for lost pages", logged(At(8, 5), &[7], [8, 8, 8]), Opens(8, None)),
        ("whole pages make up for a bad record", logged(At(8, 5), &[], [6, 8, 8]), Opens(8, None)),
        ("a torn last record", logged(Blank, &[], [7, 8, 7]), Opens(7, Some(8))),
        (
            "unsynced records that reached the disk out of order",
            logged(Blank, &[], [6, 8, 6]),
            Opens(6, Some(8)),
        ),
        ("a bad record that a later one calls synced", logged(Blank, &[], [6, 8, 7]), ReadOnly(6, 11)),
        ("a bad last record that has a receipt", logged(At(8, 5), &[8], [7, 8, 8]), ReadOnly(7, 12)),
    ];
    for (name, case, expected) in table {
        assert_eq!(decide(&case, false, verdict), expected, "{name}");
    }
}

#[test]
fn a_rescue_takes_the_newest_commit_only_if_none_is_whole() {
    let rescue = |damaged| {
        let found = case([At(4, 3), At(5, 4), Blank, Blank], NoLockFile, damaged);
        decide(&found, true, |choice| {
            choice.map(|choice| (choice.outcome.last, choice.outcome.is_rescued)).unwrap()
        })
    };
    assert_eq!([rescue(&[5, 2]), rescue(&[5])], [(5, true), (4, false)]);
}

/// The repair writes the pages after the checkpoint again, and renews the lineage if ids may repeat.
#[test]
fn only_a_recent_lock_table_tells_what_is_on_disk_and_that_nothing_was_lost() {
    let table = [
        (PowerLoss, (7, true)),
        (NoLockFile, (7, true)),
        (Kill { head: 7, checkpoint: 5 }, (5, false)),
        (FailedSync { head: 7, checkpoint: 5 }, (5, true)),
        // The repair wrote commit 8's pages again, and then tore its meta page.
        (KillInRepairOfFailedSync { head: 8 }, (5, true)),
        // This failure is older than commits that the file has.
        (FailedSync { head: 3, checkpoint: 2 }, (7, true)),
    ];
    for (index, (stop, expected)) in table.into_iter().enumerate() {
        let found = case([At(5, 5), At(5, 5), At(6, 5), At(7, 5)], stop, &[]);
        let got = decide(&found, false, |choice| {
            choice.map(|choice| (choice.checkpoint.id, choice.outcome.ids_may_repeat)).unwrap()
        });
        assert_eq!(got, expected, "row {index}");
    }
}
