//! The heap that moving a snapshot takes, on both nodes together. `MDBX_STORE_LONG=1` moves 1 GiB.

#[path = "storage/fixture.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod fixture;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use tempfile::tempdir;

use crate::fixture::*;

struct Counting;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[tokio::test]
async fn a_snapshot_moves_in_bounded_memory_while_commands_go_on() -> Outcome {
    let is_long = std::env::var_os("MDBX_STORE_LONG").is_some();
    let (bytes, size, limit) = if is_long { (1 << 30, 200, 200 << 20) } else { (96 << 20, 1900, 40 << 20) };
    let count = bytes / size as u64;
    let (from, to) = (tempdir()?, tempdir()?);
    let ((_a, mut sender), (_b, mut receiver)) = (open(&from).await?, open(&to).await?);
    for start in (0..count).step_by(1000) {
        apply(&mut sender, sized(1, start..count.min(start + 1000), size)).await?;
    }

    // The second transfer also has a whole state to remove.
    let mut next = count;
    for _ in 0..2 {
        PEAK.store(LIVE.load(Relaxed), Relaxed);
        let (started, end, moved) = (Instant::now(), next, Cell::new(0));
        let stream = mdbx_store_raft::send::<Types>(vote(1), snapshot(&mut sender).await?);
        let moving = async {
            let stream = stream.inspect_ok(|piece| moved.set(moved.get() + piece.len() as u64));
            let (_, received) = receiver.state().receive(stream).await?;
            install(&mut receiver, received).await
        };
        let mut moving = Box::pin(moving);
        loop {
            apply(&mut sender, entries(1, next..next + 1)).await?;
            next += 1;
            if let Ok(result) = tokio::time::timeout(Duration::from_millis(10), &mut moving).await {
                break result?;
            }
        }
        drop(moving);
        let (peak, moved) = (PEAK.load(Relaxed), moved.get());
        println!("{} MiB moved in {:.1?}, with {} MiB of heap", moved >> 20, started.elapsed(), peak >> 20);
        assert!(moved > bytes && peak < limit, "{moved} bytes took {peak}");

        let txn = receiver.state().read()?;
        assert_eq!(txn.table(COUNTS)?.len(), end);
        for (key, record) in (0..count).zip(txn.table(COUNTS)?.iter()?) {
            let (found, (times, text)) = record?;
            assert_eq!((found, times, text.len()), (key, 1, size));
        }
    }
    Ok(())
}
