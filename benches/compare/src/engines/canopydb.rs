//! canopydb. It has no sorted duplicates, so a point's series, time and sequence number make up its key.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use canopydb::{Bytes, Database, DbOptions, EnvOptions, Tree};

use super::store::{Arrival, Commit, Direction, Getter, Settings, Store, locked_version};
use crate::records::Packed;

const RECORDS: &[u8] = b"records";

pub struct Canopy(Database);

impl Canopy {
    /// Runs `work` in an exclusive transaction. Concurrent transactions would share no sync, since each
    /// holds the commit lock through its own, and they cost more.
    #[inline]
    fn write(&self, work: impl FnOnce(&mut Tree<'_>) -> Result<()>) -> Result<()> {
        let txn = self.0.begin_write()?;
        work(&mut txn.get_or_create_tree(RECORDS)?)?;
        txn.commit()?;
        Ok(())
    }

    #[inline]
    fn read(&self, work: impl FnOnce(&Tree<'_>) -> Result<()>) -> Result<()> {
        let txn = self.0.begin_read()?;
        let tree = txn.get_tree(RECORDS)?.context("the tree is missing")?;
        work(&tree)
    }
}

/// Closing makes a checkpoint, as it does in the other B-trees with a WAL. Otherwise the next opening,
/// which is not timed, would apply the WAL.
impl Drop for Canopy {
    fn drop(&mut self) {
        if let Err(error) = self.0.checkpoint() {
            eprintln!("canopydb could not close: {error}");
            std::process::exit(1);
        }
    }
}

#[inline]
fn walk(
    entries: impl Iterator<Item = Result<(Bytes, Bytes), canopydb::Error>>,
    most: usize,
    mut see: impl FnMut(&[u8], &[u8]),
) -> Result<()> {
    for entry in entries.take(most) {
        let (key, value) = entry?;
        see(&key, &value);
    }
    Ok(())
}

impl Getter for &Canopy {
    #[inline]
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        self.read(|tree| {
            tree.get(key)?.as_deref().map(see);
            Ok(())
        })
    }
}

impl Store for Canopy {
    const COMPACTS_IN_PLACE: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<Canopy> {
        let mut env = EnvOptions::new(dir);
        env.page_cache_size = settings.cache();
        // A variable in the build's environment can change this default.
        env.disable_fsync = false;
        let mut options = DbOptions::new();
        options.default_commit_sync = settings.synced;
        // These are the defaults, unless memory is capped.
        options.write_txn_memory_limit = settings.write_buffer();
        options.checkpoint_target_size = settings.write_buffer();
        options.throttle_memory_limit = 4 * settings.write_buffer();
        options.stall_memory_limit = 4 * settings.write_buffer();
        let this = Canopy(Database::with_options(env, options)?);
        // Creates the tree in a new store.
        this.write(|_| Ok(()))?;
        Ok(this)
    }

    fn version(&self) -> String {
        locked_version("canopydb")
    }

    fn put_all<'a>(&self, _: Arrival, mut pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        self.write(|tree| Ok(pairs.try_for_each(|(key, value)| tree.insert(key, value))?))
    }

    fn put(&self, _: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(|tree| Ok(tree.insert(key, value)?))
    }

    fn update(
        &self,
        _: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        self.write(|tree| {
            tree.get(key)?.context("a record is missing")?[..].clone_into(buffer);
            change(buffer);
            Ok(tree.insert(key, buffer)?)
        })
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        self.write(|tree| Ok(keys.iter().try_for_each(|key| tree.delete(key).map(drop))?))
    }

    fn flush(&self) -> Result<()> {
        Ok(self.0.checkpoint()?)
    }

    fn getter(&self) -> Result<impl Getter> {
        Ok(self)
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        self.read(|tree| {
            for key in keys.iter() {
                tree.get(key)?.as_deref().map(&mut see);
            }
            Ok(())
        })
    }

    fn scan(&self, direction: Direction, most: usize, see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.read(|tree| match direction {
            Direction::Forwards => walk(tree.iter()?, most, see),
            Direction::Backwards => walk(tree.iter()?.rev(), most, see),
        })
    }

    fn ranges(&self, starts: &Packed, len: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        self.read(|tree| {
            starts.iter().try_for_each(|start| walk(tree.range(start..)?, len, |_, value| see(value)))
        })
    }

    fn add_points(&self, points: &Packed) -> Result<()> {
        self.put_all(Arrival::Unordered, points.split(24))
    }

    fn query(&self, series: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        self.read(|tree| {
            series.iter().try_for_each(|series| {
                walk(tree.prefix(&series)?, usize::MAX, |key, _| see(&key[series.len()..]))
            })
        })
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        let keys = [series, times.start].concat()..[series, times.end].concat();
        self.write(|tree| Ok(tree.delete_range(keys)?))
    }

    fn compact(&mut self, _: &Path) -> Result<()> {
        Ok(self.0.compact()?)
    }
}
