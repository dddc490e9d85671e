//! fjall. It has no sorted duplicates, so a point's series, time and sequence number make up its key.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use fjall::config::{CompressionPolicy, HashRatioPolicy};
use fjall::{
    CompressionType, Database, Guard, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode,
};

use super::store::{Arrival, Commit, Direction, Getter, Settings, Store, locked_version};
use crate::records::Packed;

pub struct Fjall {
    records: Keyspace,
    database: Database,
    mode: PersistMode,
}

impl Fjall {
    fn write(&self, fill: impl FnOnce(&mut OwnedWriteBatch) -> Result<()>) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(self.mode));
        fill(&mut batch)?;
        Ok(batch.commit()?)
    }
}

#[inline]
fn walk(entries: impl Iterator<Item = Guard>, most: usize, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
    for entry in entries.take(most) {
        let (key, value) = entry.into_inner()?;
        see(&key, &value);
    }
    Ok(())
}

impl Getter for &Fjall {
    #[inline]
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        self.records.get(key)?.as_deref().map(see);
        Ok(())
    }
}

impl Store for Fjall {
    const COMPACTS_IN_PLACE: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<Fjall> {
        let builder = Database::builder(dir).cache_size(settings.cache() as u64);
        let database = builder.journal_compression(CompressionType::None).open()?;
        let options = || {
            KeyspaceCreateOptions::default()
                .data_block_compression_policy(CompressionPolicy::disabled())
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
                .expect_point_read_hits(true)
                .max_memtable_size(settings.write_buffer() as u64)
        };
        let mode = if settings.synced { PersistMode::SyncData } else { PersistMode::Buffer };
        Ok(Fjall { records: database.keyspace("records", options)?, database, mode })
    }

    fn version(&self) -> String {
        locked_version("fjall")
    }

    fn put_all<'a>(&self, _: Arrival, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        self.write(|batch| {
            pairs.for_each(|(key, value)| batch.insert(&self.records, key, value));
            Ok(())
        })
    }

    fn put(&self, _: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        // Quicker than a batch, and it hands the journal to the system too.
        self.records.insert(key, value)?;
        if self.mode != PersistMode::Buffer {
            self.database.persist(self.mode)?;
        }
        Ok(())
    }

    fn update(
        &self,
        commit: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        self.records.get(key)?.context("a record is missing")?[..].clone_into(buffer);
        change(buffer);
        self.put(commit, key, buffer)
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        self.write(|batch| {
            keys.iter().for_each(|key| batch.remove(&self.records, key));
            Ok(())
        })
    }

    /// Otherwise the next opener would read the journal back into its memory.
    fn flush(&self) -> Result<()> {
        Ok(self.records.rotate_memtable_and_wait()?)
    }

    fn getter(&self) -> Result<impl Getter> {
        Ok(self)
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let mut getter = self;
        keys.iter().try_for_each(|key| getter.get(key, &mut see))
    }

    fn scan(&self, direction: Direction, most: usize, see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        match direction {
            Direction::Forwards => walk(self.records.iter(), most, see),
            Direction::Backwards => walk(self.records.iter().rev(), most, see),
        }
    }

    fn ranges(&self, starts: &Packed, len: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        starts.iter().try_for_each(|start| walk(self.records.range(start..), len, |_, value| see(value)))
    }

    fn add_points(&self, points: &Packed) -> Result<()> {
        self.put_all(Arrival::Unordered, points.split(24))
    }

    fn query(&self, series: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        series.iter().try_for_each(|series| {
            walk(self.records.prefix(series), usize::MAX, |key, _| see(&key[series.len()..]))
        })
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        let keys = [series, times.start].concat()..[series, times.end].concat();
        self.write(|batch| {
            for entry in self.records.range(keys) {
                batch.remove(&self.records, entry.key()?);
            }
            Ok(())
        })
    }

    fn compact(&mut self, _: &Path) -> Result<()> {
        self.flush()?;
        Ok(self.records.major_compact()?)
    }
}
