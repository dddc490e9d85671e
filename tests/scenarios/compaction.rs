//! Compaction in place after the delete of `examples/time_series.rs`, beside a writer.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mdbx_store::{CopyOptions, Durability, Env, Multi, Options, Result, TableDef};

use crate::{scratch, sized};

const SERIES: TableDef<u64, (u64, u64, [u8; 10]), Multi> = TableDef::new("series");
static COUNT: LazyLock<u64> = LazyLock::new(|| sized(5_000, 50_000));
const ROUNDS: u64 = 200;

/// Adds a point to each series in turn, and gives the time that it waited for the writer lock.
fn add(env: &Env, points: std::ops::Range<u64>) -> Result<Duration> {
    let (start, mut txn) = (Instant::now(), env.write()?);
    let (waited, mut table) = (start.elapsed(), txn.table_mut(SERIES)?);
    for sequence in points {
        table.insert(sequence % *COUNT, (sequence / *COUNT, sequence, &[1; 10]))?;
    }
    txn.commit().map(|()| waited)
}

/// Commits ten points about once a millisecond, and gives its commits, its longest wait and its longest commit.
fn write_until(env: &Env, is_done: &AtomicBool) -> Result<(u64, Duration, Duration)> {
    let (mut commits, mut longest_wait, mut longest) = Default::default();
    while !is_done.load(Relaxed) {
        let (start, first) = (Instant::now(), *COUNT * ROUNDS + 10 * commits);
        longest_wait = add(env, first..first + 10)?.max(longest_wait);
        (commits, longest) = (commits + 1, start.elapsed().max(longest));
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok((commits, longest_wait, longest))
}

#[test]
#[ignore = "it writes a million points, or ten in the long run; the times that it prints need --release"]
fn a_thinned_time_series_ends_near_the_size_of_a_compacting_copy() -> Result<()> {
    let dir = scratch();
    let env = Options::new().durability(Durability::Deferred).sync_interval(None).open(&dir)?;
    (0..*COUNT * ROUNDS).step_by(1000).try_for_each(|first| add(&env, first..first + 1000).map(drop))?;
    let before = |round| (round, 0, &[0; 10]);
    for id in 0..*COUNT {
        env.batch(|txn| {
            txn.table_mut(SERIES)?.delete_values(id, before(ROUNDS / 4)..before(ROUNDS * 3 / 4))
        })?;
    }
    for durability in [Durability::Deferred, Durability::Synced] {
        let dir = scratch();
        env.read()?.copy_to(&dir, CopyOptions::new())?;
        let (writer, env, is_done) =
            (Options::new().durability(durability).open(&dir)?, Env::open(&dir)?, AtomicBool::new(false));
        let (mut compaction, first_size, start) =
            (env.compaction()?, env.info()?.file_size(), Instant::now());
        let (mut steps, mut largest) = (0, 0);
        let (info, time, (commits, wait, commit)) = std::thread::scope(|scope| {
            let writing = scope.spawn(|| write_until(&writer, &is_done));
            let result = compaction
                .run(|_| (steps, largest) = (steps + 1, largest.max(env.info().unwrap().file_size())));
            let (info, time) = (env.info(), start.elapsed());
            is_done.store(true, Relaxed);
            result.and_then(|()| Ok((info?, time, writing.join().unwrap()?)))
        })?;
        let (txn, copy) = (env.read()?, dir.path().join("copy"));
        assert!(txn.check()?.is_clean() && txn.table(SERIES)?.len() == *COUNT * ROUNDS / 2 + 10 * commits);
        txn.copy_to(&copy, CopyOptions::new().compact(true).single_file(true))?;
        let (size, packed) =
            (info.file_size() - info.log_pages() * info.page_size() as u64, copy.metadata()?.len());
        let mib = [first_size, largest, size, packed].map(|bytes| bytes as f64 / f64::from(1 << 20));
        println!(
            "{durability:?}: MiB before, at most, after and of a copy: {mib:.1?}; {steps} steps in {time:.1?}"
        );
        println!(
            "  the writer made {commits} commits; longest wait for the lock {wait:.1?}, longest in all {commit:.1?}"
        );
        assert!(size as f64 <= 1.15 * packed as f64);
    }
    Ok(())
}
