//! While the live data is constant, the file stays within a bound of the pages that are needed, whatever the work.

use std::collections::VecDeque;

use fastrand::Rng;
use mdbx_store::codec::Bytes;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Env, Options, ReadTxn, Result, TableDef, WriteTxn};

use crate::meter::Meter;
use crate::{scratch, sized};

const PAGE: u64 = 4096;
const ROWS: TableDef<u64, Bytes> = TableDef::new("rows");
/// The write budget of a restless workload.
const SMALL_BUDGET: usize = 1 << 18;
static FILLER: [u8; 4 << 20] = [7; 4 << 20];

#[derive(Clone, Copy, Debug)]
struct Workload {
    values: u64,
    /// The least and the most bytes of one. Lengths are spread evenly over their logarithm.
    lengths: [u64; 2],
    tables: u64,
    /// The values that each commit overwrites, or adds to the end and drops from the front of a queue.
    changes: u64,
    is_queue: bool,
    /// Small rows that each commit overwrites beside them.
    rows: u64,
    readers: usize,
    new_reader_every: u64,
    /// Readers leave in any order, and not the oldest first.
    readers_mingle: bool,
    /// `None` syncs each commit.
    sync_every: Option<u64>,
    /// So many take turns to write.
    openers: usize,
    /// Some of the work is nested, aborted, or past the write budget.
    is_restless: bool,
    /// The bytes that a checkpoint may pin, however small the database is.
    held_allowance: u64,
    /// As if no commit had followed for a while.
    write_back_every: Option<u64>,
    commits: u64,
}

fn spread(rng: &mut Rng, [least, most]: [u64; 2]) -> u64 {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())).round() as u64
}

/// Only a logged commit adds to them.
fn record_bytes(env: &Env) -> Result<u64> {
    env.counters().map(|counters| counters.bytes_written() - counters.pages_written() * PAGE)
}

impl Workload {
    const PLAIN: Workload = Workload {
        values: 1000,
        lengths: [100, 100],
        tables: 1,
        changes: 1,
        is_queue: false,
        rows: 0,
        readers: 0,
        new_reader_every: 1,
        readers_mingle: false,
        sync_every: None,
        openers: 1,
        is_restless: false,
        held_allowance: 128 << 20,
        write_back_every: None,
        commits: 3000,
    };

    fn draw(rng: &mut Rng) -> Workload {
        let mut lengths = [(); 2].map(|()| spread(rng, [4, sized(1 << 20, 4 << 20)]));
        lengths.sort_unstable();
        if rng.u8(..4) == 0 {
            lengths[0] = lengths[1];
        }
        let mean = (0..100).map(|_| spread(rng, lengths)).sum::<u64>() / 100 + 16;
        let values =
            (spread(rng, [1 << 20, sized(6 << 20, 48 << 20)]) / mean).clamp(8, sized(20_000, 200_000));
        // The pages are all replaced many times over.
        let (leaves, most_commits) = (values.min(values * mean / PAGE), sized(600, 4000));
        let is_queue = rng.u8(..3) == 0;
        let work = sized(12, 20) * if is_queue { values } else { leaves };
        let changes = spread(rng, [work.div_ceil(most_commits), work.div_ceil(60)]);
        let commits = (work / changes).max(200);
        let readers = if rng.bool() { 0 } else { spread(rng, [1, commits / 8]) };
        Workload {
            values,
            lengths,
            tables: spread(rng, [1, 40]).min(values),
            changes,
            is_queue,
            rows: if rng.bool() { 0 } else { spread(rng, [1, 200]) },
            readers: readers as usize,
            new_reader_every: spread(rng, [1, commits / 8 / readers.max(1)]),
            readers_mingle: rng.u8(..4) == 0,
            sync_every: rng.bool().then(|| spread(rng, [1, commits / 8])),
            openers: 1 + usize::from(rng.u8(..4) == 0),
            is_restless: rng.u8(..4) == 0,
            write_back_every: rng.bool().then(|| spread(rng, [1, commits / 4])),
            commits,
            ..Workload::PLAIN
        }
    }

    fn put(&self, txn: &mut WriteTxn, key: u64, rng: &mut Rng) -> Result<()> {
        let name = (key % self.tables).to_string();
        let value = &FILLER[..spread(rng, self.lengths) as usize];
        txn.table_mut(TableDef::<u64, Bytes>::new(&name))?.put(key, value)
    }

    /// Makes the changes of one commit.
    fn change(&self, txn: &mut WriteTxn, commit: u64, rng: &mut Rng) -> Result<()> {
        for _ in 0..self.rows {
            txn.table_mut(ROWS)?.put(rng.u64(..self.rows * 130), &FILLER[..100])?;
        }
        for oldest in commit * self.changes..(commit + 1) * self.changes {
            self.put(txn, if self.is_queue { oldest + self.values } else { rng.u64(..self.values) }, rng)?;
            if self.is_queue {
                let name = (oldest % self.tables).to_string();
                assert!(txn.table_mut(TableDef::<u64, Bytes>::new(&name))?.delete(oldest)?);
            }
        }
        Ok(())
    }

    fn commit(&self, env: &Env, commit: u64, rng: &mut Rng) -> Result<()> {
        if self.is_restless && rng.u8(..8) == 0 {
            self.change(&mut env.write()?, commit, &mut rng.clone())?;
        }
        let mut txn = env.write()?;
        if self.is_restless && rng.u8(..4) == 0 {
            self.change(&mut txn.nested()?, commit, &mut rng.clone())?;
        }
        self.change(&mut txn, commit, rng)?;
        txn.commit()
    }

    /// The most pages that the file may have, given the most that the data and the pins have needed.
    fn bound(&self, needed: u64) -> u64 {
        // A count between commits misses the pages that a transaction flushed early and then replaced.
        let needed = needed + if self.is_restless { SMALL_BUDGET as u64 / PAGE } else { 0 };
        match self.lengths[1].div_ceil(PAGE) {
            1 => needed + 64,
            longest => needed + needed / 4 + 4 * longest + 64,
        }
    }

    fn soak(&self, rng: &mut Rng) -> Result<()> {
        self.soak_with(true, &mut rng.clone())?;
        self.soak_with(false, rng)
    }

    fn soak_with(&self, commit_log: bool, rng: &mut Rng) -> Result<()> {
        let dir = scratch();
        let durability = self.sync_every.map_or(Durability::Synced, |_| Durability::Deferred);
        let options = Options::new().durability(durability).write_budget(if self.is_restless {
            SMALL_BUDGET
        } else {
            1 << 28
        });
        let policy = WalPolicy { held_allowance: self.held_allowance, ..WalPolicy::default() };
        let envs = Vec::from_iter(
            (0..self.openers)
                .map(|_| Meter::open_with(policy, options.clone().commit_log(commit_log), dir.path()).0),
        );
        envs[0].batch(|txn| {
            (0..self.values).try_for_each(|key| self.put(txn, key, rng))?;
            (0..self.rows * 130).try_for_each(|key| txn.table_mut(ROWS)?.put(key, &FILLER[..100]))
        })?;
        let (mut readers, mut durable) = (VecDeque::<ReadTxn>::new(), [0; 2]);
        let (mut most_used, mut most_needed, mut most_pages, mut longest_wal) = (0, 0, 0, 0);
        let (mut written_back, mut most_data) = (0, 0);
        let (mut freelist_tree, mut longest_allowed) = (0_u64, policy.allowance / PAGE);
        for commit in 0..self.commits {
            let env = &envs[rng.usize(..self.openers)];
            let before = env.info()?;
            if before.checkpoint_id() > durable[1] {
                durable = [durable[1], before.checkpoint_id()];
            }
            let logged_before = record_bytes(env)?;
            self.commit(env, commit, rng)?;

            let mut pins = Vec::from_iter(
                readers
                    .iter()
                    .map(|txn| txn.id())
                    .chain(durable)
                    .chain([written_back.max(durable[1]), before.commit_id()]),
            );
            pins.sort_unstable();
            pins.dedup();
            let (info, list) = (env.info()?, env.read()?.freelist()?);
            let last_pin_before = |id: u64| pins[..pins.partition_point(|&pin| pin < id)].last();
            let held = list.groups().iter().filter(|group| {
                last_pin_before(group.retired_at()).is_some_and(|&pin| group.is_held_by(pin))
            });
            let (used, held) =
                (info.pages() - info.free_pages(), held.map(|group| group.pages()).sum::<u64>());
            most_used = most_used.max(used).max(before.pages() - before.free_pages());
            assert!(
                held <= pins.len() as u64 * most_used,
                "{held} pages held by {} pins: {self:?}",
                pins.len()
            );
            (most_needed, most_pages) = (most_needed.max(used + held), most_pages.max(info.pages()));
            most_data = most_data.max(used - info.log_pages());
            // A commit sizes its WAL before it changes the freelist tree, which may then shrink.
            let tree = list.stats().pages();
            longest_allowed = longest_allowed.max(most_data + freelist_tree.saturating_sub(tree));
            freelist_tree = tree;
            assert!(info.log_pages() <= longest_allowed, "{info:?}");
            assert!(commit_log || info.log_pages() == 0);
            // A WAL needs adjacent pages, and so may extend the file however many are usable. Each is half as long
            // again as the one before.
            longest_wal = longest_wal.max(info.log_pages());
            let for_wals = 2 * longest_wal;
            assert!(
                most_pages <= self.bound(most_needed) + longest_wal + for_wals,
                "{most_pages} pages where {most_needed} were needed, at commit {commit} of {self:?}"
            );
            // The engine's own pins hold three times what a checkpoint may, and a reader one copy of the data.
            let pinned = 3 * (most_data / 4).max(self.held_allowance / PAGE).min(most_data);
            assert!(
                most_pages
                    <= self.bound(most_data * (1 + self.readers as u64) + pinned) + longest_wal + for_wals,
                "{most_pages} pages for {most_data} of data, at commit {commit} of {self:?}"
            );

            if record_bytes(env)? == logged_before
                || self.write_back_every.is_some_and(|every| commit % every == 0)
            {
                raw::write_back(env)?;
                written_back = info.commit_id();
            }
            if self.sync_every.is_some_and(|every| commit % every == 0) {
                env.sync()?;
            }
            if commit % self.new_reader_every == 0 {
                readers.push_back(env.read()?);
                if readers.len() > self.readers {
                    readers.remove(if self.readers_mingle { rng.usize(..readers.len()) } else { 0 });
                }
            }
        }
        println!(
            "{most_pages} pages, {most_data} of data, {most_needed} needed, bound {}, log {longest_wal}: {self:?}",
            self.bound(most_needed)
        );
        assert!(envs[0].read()?.check()?.is_clean());
        Ok(())
    }
}

#[test]
fn drawn_workloads_stay_within_the_bound() -> Result<()> {
    let first = std::env::var("SOAK_SEED").map_or(0, |seed| seed.parse().expect("SOAK_SEED is a number"));
    (first..first + sized(8, 200)).try_for_each(|seed| {
        print!("seed {seed}: ");
        let rng = &mut Rng::with_seed(seed);
        Workload::draw(rng).soak(rng)
    })
}

#[test]
fn documents_under_rolling_readers_stay_within_the_bound() -> Result<()> {
    Workload {
        values: 500,
        lengths: [1000, 32_000],
        changes: 5,
        readers: 8,
        new_reader_every: 20,
        commits: 1500,
        ..Workload::PLAIN
    }
    .soak(&mut Rng::with_seed(1))
}

#[test]
fn blobs_beside_rows_stay_within_the_bound() -> Result<()> {
    Workload { values: 10, lengths: [1 << 18; 2], changes: 10, rows: 600, commits: 80, ..Workload::PLAIN }
        .soak(&mut Rng::with_seed(2))
}

#[test]
fn small_values_under_rolling_snapshots_stay_within_the_bound() -> Result<()> {
    Workload { changes: 2, readers: 50, ..Workload::PLAIN }.soak(&mut Rng::with_seed(3))
}

#[test]
fn a_deferred_queue_stays_within_the_bound() -> Result<()> {
    Workload {
        values: 10_000,
        changes: 10,
        is_queue: true,
        sync_every: Some(200),
        commits: 6000,
        ..Workload::PLAIN
    }
    .soak(&mut Rng::with_seed(4))
}

#[test]
fn checkpoints_hold_scattered_commits_to_a_share_of_the_data() -> Result<()> {
    [None, Some(150)].into_iter().try_for_each(|write_back_every| {
        Workload {
            values: sized(20_000, 60_000),
            lengths: [400; 2],
            changes: 3,
            sync_every: Some(100),
            held_allowance: 0,
            write_back_every,
            commits: sized(2000, 10_000),
            ..Workload::PLAIN
        }
        .soak_with(true, &mut Rng::with_seed(5))
    })
}

#[test]
fn a_rolling_window_of_named_snapshots_levels_off_and_a_compaction_gives_its_room_back() -> Result<()> {
    const WINDOW: u64 = 16;
    const EVERY: u64 = 6;
    let (workload, rounds) =
        (Workload { values: 2000, lengths: [400; 2], changes: 12, ..Workload::PLAIN }, sized(80, 3000));
    for (durability, commit_log) in
        [Durability::Synced, Durability::Deferred].into_iter().flat_map(|kind| [(kind, true), (kind, false)])
    {
        let (dir, rng) = (scratch(), &mut Rng::with_seed(6));
        // A WAL of the usual allowance would be longer than the data.
        let policy = WalPolicy { allowance: 256 << 10, ..WalPolicy::default() };
        let (env, _) = Meter::open_with(
            policy,
            Options::new().durability(durability).commit_log(commit_log),
            dir.path(),
        );
        env.batch(|txn| (0..workload.values).try_for_each(|key| workload.put(txn, key, rng)))?;
        let (data, mut most) = (env.info()?.pages(), [0; 2]);
        let mut work = |round: u64| -> Result<u64> {
            (0..EVERY).try_for_each(|commit| workload.commit(&env, commit, rng))?;
            if round.is_multiple_of(4) {
                env.sync()?;
            }
            Ok(env.info()?.pages())
        };
        for round in 0..rounds {
            env.batch(|txn| {
                txn.delete_snapshot(&(round % WINDOW).to_string())?;
                txn.create_snapshot(&(round % WINDOW).to_string())
            })?;
            let half = &mut most[usize::from(round >= rounds / 2)];
            *half = work(round)?.max(*half);
        }
        assert!(env.read()?.check()?.is_clean());
        env.batch(|txn| (0..WINDOW).try_for_each(|name| txn.delete_snapshot(&name.to_string()).map(drop)))?;
        // The pages in use lie all over the file, and only a compaction moves them.
        env.compaction()?.run(|_| {})?;
        let last = std::fs::metadata(env.data_path())?.len() / PAGE;
        println!("{durability:?}, {commit_log}: {data} pages of data, at most {most:?}, and then {last}");
        // A snapshot holds the leaves that were replaced before the next, and a few of the engine's pages. The checkpoint and the
        // fallback are each up to eight rounds behind, and so is what they list.
        assert!(most[1] <= data + (WINDOW + 16) * (EVERY * workload.changes + 16), "{most:?}");
        assert!(most[1] <= most[0] + most[0] / 10, "{most:?}");
        assert!(last < data + data / 4 + policy.allowance / PAGE, "{last} pages are left of {most:?}");
        assert!(env.read()?.check()?.is_clean());
    }
    Ok(())
}

#[test]
fn the_tail_that_only_named_snapshots_held_is_cut_once_they_are_deleted() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let dir = scratch();
        let (env, _) = Meter::open_logging(Options::new().durability(durability), dir.path());
        // It leaves out the WAL, which comes and goes.
        let len_after_small_commits = || -> Result<u64> {
            for key in 0..100 {
                env.batch(|txn| txn.table_mut(ROWS)?.put(1 + key % 10, &FILLER[..100]))?;
                env.sync()?;
            }
            Ok(std::fs::metadata(env.data_path())?.len() - env.info()?.log_pages() * PAGE)
        };
        len_after_small_commits()?;
        for name in ["a", "b", "c"] {
            env.batch(|txn| txn.table_mut(ROWS)?.put(0, &FILLER))?;
            env.batch(|txn| txn.create_snapshot(name).and_then(|_| txn.table_mut(ROWS)?.delete(0)))?;
        }
        assert!(len_after_small_commits()? > 12 << 20);
        env.batch(|txn| {
            ["a", "b", "c"].into_iter().try_for_each(|name| txn.delete_snapshot(name).map(drop))
        })?;
        let len = len_after_small_commits()?;
        assert!(len < 2 << 20, "{durability:?}: {len} bytes, {:?}", env.info()?);
    }
    Ok(())
}
