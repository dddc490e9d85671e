//! redb, with a multimap table for the series.

use std::ops::{Bound, Range};
use std::path::Path;

use anyhow::{Context, Result};
use redb::{
    CompactionMode, Database, Durability, MultimapTableDefinition, ReadableDatabase, ReadableMultimapTable,
    ReadableTable, TableDefinition, WriteTransaction,
};

use super::store::{Arrival, Commit, Direction, Getter, Settings, Store, locked_version};
use crate::records::Packed;

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");
const SERIES: MultimapTableDefinition<&[u8], &[u8]> = MultimapTableDefinition::new("series");

pub struct Redb {
    database: Database,
    durability: Durability,
}

impl Redb {
    fn write(&self, work: impl FnOnce(&WriteTransaction) -> Result<()>) -> Result<()> {
        let mut txn = self.database.begin_write()?;
        txn.set_durability(self.durability)?;
        work(&txn)?;
        Ok(txn.commit()?)
    }
}

impl Getter for &Redb {
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        if let Some(value) = self.database.begin_read()?.open_table(RECORDS)?.get(key)? {
            see(value.value());
        }
        Ok(())
    }
}

impl Store for Redb {
    const COMPACTS_IN_PLACE: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<Redb> {
        let database = Database::builder().set_cache_size(settings.cache()).create(dir.join("data.redb"))?;
        let durability = if settings.synced { Durability::Immediate } else { Durability::None };
        Ok(Redb { database, durability })
    }

    fn open_and_get(dir: &Path, _: &Settings, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        let database = Database::builder().open_read_only(dir.join("data.redb"))?;
        if let Some(value) = database.begin_read()?.open_table(RECORDS)?.get(key)? {
            see(value.value());
        }
        Ok(())
    }

    fn version(&self) -> String {
        locked_version("redb")
    }

    fn put_all<'a>(&self, arrival: Arrival, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        self.write(|txn| {
            let mut table = txn.open_table(RECORDS)?;
            if arrival == Arrival::Ascending {
                let mut cursor = table.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
                for (key, value) in pairs {
                    cursor.insert_before(key, value)?;
                }
                return Ok(cursor.close()?);
            }
            for (key, value) in pairs {
                table.insert(key, value)?;
            }
            Ok(())
        })
    }

    fn put(&self, _: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        self.put_all(Arrival::Unordered, [(key, value)].into_iter())
    }

    fn update(
        &self,
        _: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        self.write(|txn| {
            let mut table = txn.open_table(RECORDS)?;
            let mut stored = table.get_mut(key)?.context("a record is missing")?;
            stored.value().clone_into(buffer);
            change(buffer);
            Ok(stored.insert(buffer.as_slice())?)
        })
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        self.write(|txn| {
            let mut table = txn.open_table(RECORDS)?;
            keys.iter().try_for_each(|key| Ok(table.remove(key).map(drop)?))
        })
    }

    fn flush(&self) -> Result<()> {
        Ok(self.database.begin_write()?.commit()?)
    }

    fn getter(&self) -> Result<impl Getter> {
        Ok(self)
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let table = self.database.begin_read()?.open_table(RECORDS)?;
        for key in keys.iter() {
            if let Some(value) = table.get(key)? {
                see(value.value());
            }
        }
        Ok(())
    }

    fn scan(&self, direction: Direction, most: usize, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let table = self.database.begin_read()?.open_table(RECORDS)?;
        let mut all = table.iter()?;
        for _ in 0..most {
            let entry = if direction == Direction::Forwards { all.next() } else { all.next_back() };
            let Some(entry) = entry else { break };
            let (key, value) = entry?;
            see(key.value(), value.value());
        }
        Ok(())
    }

    fn ranges(&self, starts: &Packed, len: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        let table = self.database.begin_read()?.open_table(RECORDS)?;
        for start in starts.iter() {
            for entry in table.range(start..)?.take(len) {
                see(entry?.1.value());
            }
        }
        Ok(())
    }

    fn add_points(&self, points: &Packed) -> Result<()> {
        self.write(|txn| {
            let mut table = txn.open_multimap_table(SERIES)?;
            for (series, point) in points.split(8) {
                table.insert(series, point)?;
            }
            Ok(())
        })
    }

    fn query(&self, series: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let table = self.database.begin_read()?.open_multimap_table(SERIES)?;
        for key in series.iter() {
            for point in table.get(key)? {
                see(point?.value());
            }
        }
        Ok(())
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        self.write(|txn| {
            let mut table = txn.open_multimap_table(SERIES)?;
            let mut doomed = Vec::new();
            for point in table.get(series)? {
                let point = point?;
                if point.value() >= times.end {
                    break;
                } else if point.value() >= times.start {
                    doomed.push(<[u8; 26]>::try_from(point.value())?);
                }
            }
            for point in &doomed {
                table.remove(series, point.as_slice())?;
            }
            Ok(())
        })
    }

    fn compact(&mut self, _: &Path) -> Result<()> {
        self.database.compact(CompactionMode::Maximum)?;
        Ok(())
    }
}
