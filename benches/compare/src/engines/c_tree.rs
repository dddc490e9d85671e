//! The adapter for LMDB and libmdbx, whose C interfaces have one shape.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

use super::store::{Arrival, Commit, Direction, Getter, Settings, Store};
use crate::records::Packed;

/// The largest that a file may grow.
pub const MAP_SIZE: usize = 256 << 30;

#[derive(Clone, Copy)]
pub enum Move {
    Next,
    Previous,
    ToKey,
    ToKeyOrAfter,
    ToValueOrAfter,
    NextValue,
}

#[derive(Clone, Copy)]
pub enum Place {
    Anywhere,
    LastKey,
    LastValue,
    Current,
}

/// An environment with its one table. Dropping a transaction aborts it.
pub trait CApi: Sized + Sync {
    type Txn<'e>: CTxn
    where
        Self: 'e;

    fn open(dir: &Path, settings: &Settings) -> Result<Self>;
    fn version(&self) -> String;
    fn read(&self) -> Result<Self::Txn<'_>>;
    fn write(&self) -> Result<Self::Txn<'_>>;
    fn copy_compacted(&self, dir: &Path) -> Result<()>;
}

/// Slices that a transaction or cursor returns point into the map. The adapter holds none across a write.
pub trait CTxn: Sized {
    fn get(&self, key: &[u8]) -> Result<Option<&[u8]>>;
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
    fn delete(&mut self, key: &[u8]) -> Result<()>;
    fn cursor(&mut self) -> Result<impl CCursor>;
    fn delete_values(&mut self, key: &[u8], values: Range<&[u8]>) -> Result<()>;
    /// Gives up a reader's snapshot and keeps its slot.
    fn reset(&mut self) -> Result<()>;
    fn renew(&mut self) -> Result<()>;
    fn commit(self) -> Result<()>;
}

pub trait CCursor {
    fn go<'a>(&'a mut self, to: Move, key: &'a [u8], value: &'a [u8])
    -> Result<Option<(&'a [u8], &'a [u8])>>;
    fn put(&mut self, place: Place, key: &[u8], value: &[u8]) -> Result<()>;
}

pub struct CTree<A>(pub(super) A);

struct Renewing<T>(T);

impl<T: CTxn> Getter for Renewing<T> {
    #[inline]
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        self.0.renew()?;
        self.0.get(key)?.map(see);
        self.0.reset()
    }
}

impl<A: CApi> CTree<A> {
    #[inline]
    fn put_at<'a>(&self, place: Place, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        let mut txn = self.0.write()?;
        let mut cursor = txn.cursor()?;
        for (key, value) in pairs {
            cursor.put(place, key, value)?;
        }
        drop(cursor);
        txn.commit()
    }

    /// From each key, makes the move `first` and then `next`, for at most `limit` values.
    #[inline]
    fn walk(&self, keys: &Packed, moves: [Move; 2], limit: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        let [first, next] = moves;
        let mut txn = self.0.read()?;
        let mut cursor = txn.cursor()?;
        for key in keys.iter() {
            let Some((_, value)) = cursor.go(first, key, &[])? else { continue };
            see(value);
            for _ in 1..limit {
                let Some((_, value)) = cursor.go(next, &[], &[])? else { break };
                see(value);
            }
        }
        Ok(())
    }
}

impl<A: CApi> Store for CTree<A> {
    fn open(dir: &Path, settings: &Settings) -> Result<Self> {
        A::open(dir, settings).map(CTree)
    }

    fn open_and_get(dir: &Path, settings: &Settings, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        A::open(dir, settings)?.read()?.get(key)?.map(see);
        Ok(())
    }

    fn version(&self) -> String {
        self.0.version()
    }

    fn put_all<'a>(&self, arrival: Arrival, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        self.put_at(if arrival == Arrival::Ascending { Place::LastKey } else { Place::Anywhere }, pairs)
    }

    fn put(&self, _: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        let mut txn = self.0.write()?;
        txn.put(key, value)?;
        txn.commit()
    }

    fn update(
        &self,
        _: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let mut txn = self.0.write()?;
        let mut cursor = txn.cursor()?;
        cursor.go(Move::ToKey, key, &[])?.context("a record is missing")?.1.clone_into(buffer);
        change(buffer);
        cursor.put(Place::Current, key, buffer)?;
        drop(cursor);
        txn.commit()
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        let mut txn = self.0.write()?;
        keys.iter().try_for_each(|key| txn.delete(key))?;
        txn.commit()
    }

    fn getter(&self) -> Result<impl Getter> {
        let mut txn = self.0.read()?;
        txn.reset()?;
        Ok(Renewing(txn))
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let txn = self.0.read()?;
        for key in keys.iter() {
            txn.get(key)?.map(&mut see);
        }
        Ok(())
    }

    fn scan(&self, direction: Direction, most: usize, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let step = if direction == Direction::Forwards { Move::Next } else { Move::Previous };
        let mut txn = self.0.read()?;
        let mut cursor = txn.cursor()?;
        for _ in 0..most {
            let Some((key, value)) = cursor.go(step, &[], &[])? else { break };
            see(key, value);
        }
        Ok(())
    }

    fn ranges(&self, starts: &Packed, len: usize, see: impl FnMut(&[u8])) -> Result<()> {
        self.walk(starts, [Move::ToKeyOrAfter, Move::Next], len, see)
    }

    fn add_points(&self, points: &Packed) -> Result<()> {
        self.put_at(Place::LastValue, points.split(8))
    }

    fn query(&self, series: &Packed, see: impl FnMut(&[u8])) -> Result<()> {
        self.walk(series, [Move::ToKey, Move::NextValue], usize::MAX, see)
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        let mut txn = self.0.write()?;
        txn.delete_values(series, times)?;
        txn.commit()
    }

    fn compact(&mut self, copy: &Path) -> Result<()> {
        self.0.copy_compacted(copy)
    }
}
