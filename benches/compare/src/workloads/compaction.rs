//! One timed compaction, by a copy or in place.

use std::fs;

use anyhow::Result;

use crate::engines::Store;
use crate::harness::{Session, Stopwatch, files};

/// Compacts a store of `records` records until the result is on the disk, and gives the time and its size.
/// The store itself stays as it was, so that the next sample has the same work.
pub fn sample<S: Store>(
    session: &Session,
    store: S,
    records: u64,
    check: impl FnOnce(&S) -> Result<()>,
) -> Result<(Stopwatch, u64)> {
    let (copy, mut watch) = (session.job.dir.join("copy"), Stopwatch::default());
    fs::create_dir(&copy)?;
    let mut store = store;
    if S::COMPACTS_IN_PLACE {
        drop(store);
        files::copy(&session.store_dir(), &copy)?;
        session.sync_files()?;
        files::sync(&copy)?;
        store = S::open(&copy, &session.settings)?;
    }
    watch.time(records, || store.compact(&copy).and_then(|()| files::sync(&copy)))?;
    drop(store);
    let size = files::size(&copy)?;
    check(&S::open(&copy, &session.settings)?)?;
    fs::remove_dir_all(&copy)?;
    Ok((watch, size))
}
