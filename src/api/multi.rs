//! What tables with sorted duplicates offer besides.

use std::ops::RangeBounds;

use super::codec::Codec;
use super::context::{encoded_pair, value_range};
use super::{Iter, Multi, PackedValues, Table, TableMut, Values};
use crate::error::Result;
use crate::tree::{Hit, Path, Point};

impl<'t, K: Codec, V: Codec> Table<'t, K, V, Multi> {
    /// The duplicates of `key` that lie in `range`, from either end.
    ///
    /// ```
    /// # use mdbx_store::{Multi, Result, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// const TAGS: TableDef<Str, u64, Multi> = TableDef::new("tags");
    /// env.batch(|txn| [9, 2, 7].into_iter().try_for_each(|id| txn.table_mut(TAGS)?.put("admin", id)))?;
    ///
    /// let txn = env.read()?;
    /// let tags = txn.table(TAGS)?;
    /// assert_eq!(tags.values("admin", ..)?.collect::<Result<Vec<_>>>()?, [2, 7, 9]);
    /// assert_eq!(tags.values("admin", ..9)?.next_back().transpose()?, Some(7));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    #[inline]
    pub fn values<'v>(&self, key: K::In<'_>, range: impl RangeBounds<V::In<'v>>) -> Result<Values<'t, V>> {
        let context = self.view.context;
        context.run(|| {
            value_range::<K, V, _>(&key, range, |ends| {
                Ok(Values(Iter::new(self.view.between(ends)?, context)))
            })
        })
    }

    /// The same duplicates as [`values`](Self::values), as slices that each hold many of one width.
    ///
    /// ```
    /// # use mdbx_store::{Multi, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// const POSTINGS: TableDef<Str, u32, Multi> = TableDef::new("postings").fixed_width();
    /// env.batch(|txn| (0..5000).try_for_each(|id| txn.table_mut(POSTINGS)?.put("the", id)))?;
    ///
    /// let (txn, mut sum) = (env.read()?, 0);
    /// for packed in txn.table(POSTINGS)?.packed_values("the", ..)? {
    ///     let (ids, _) = packed?.as_bytes().as_chunks();
    ///     sum += ids.iter().map(|id| u32::from_be_bytes(*id)).sum::<u32>();
    /// }
    /// assert_eq!(sum, 12_497_500);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn packed_values<'v>(
        &self,
        key: K::In<'_>,
        range: impl RangeBounds<V::In<'v>>,
    ) -> Result<PackedValues<'t>> {
        let context = self.view.context;
        context.run(|| {
            value_range::<K, V, _>(&key, range, |ends| {
                Ok(PackedValues::new(self.view.between(ends)?, context))
            })
        })
    }

    /// The number of duplicates of `key` that lie in `range`, found in logarithmic time.
    pub fn count_values<'v>(&self, key: K::In<'_>, range: impl RangeBounds<V::In<'v>>) -> Result<u64> {
        self.view.context.run(|| value_range::<K, V, _>(&key, range, |ends| self.view.between(ends)?.len()))
    }

    /// Whether `key` has this duplicate.
    pub fn contains_value(&self, key: K::In<'_>, value: V::In<'_>) -> Result<bool> {
        let seek = |key: &[u8], value: &[u8]| {
            self.view.tree.seek(&mut Path::default(), Point::before_value(key, value))
        };
        self.view.search(|| Ok(encoded_pair::<K, V, _>(&key, &value, seek)? == Hit::Entry))
    }
}

impl<K: Codec, V: Codec> TableMut<'_, K, V, Multi> {
    /// See [`Table::values`].
    pub fn values<'v>(&self, key: K::In<'_>, range: impl RangeBounds<V::In<'v>>) -> Result<Values<'_, V>> {
        self.as_table()?.values(key, range)
    }

    /// See [`Table::packed_values`].
    pub fn packed_values<'v>(
        &self,
        key: K::In<'_>,
        range: impl RangeBounds<V::In<'v>>,
    ) -> Result<PackedValues<'_>> {
        self.as_table()?.packed_values(key, range)
    }

    /// See [`Table::count_values`].
    pub fn count_values<'v>(&self, key: K::In<'_>, range: impl RangeBounds<V::In<'v>>) -> Result<u64> {
        self.as_table()?.count_values(key, range)
    }

    /// See [`Table::contains_value`].
    pub fn contains_value(&self, key: K::In<'_>, value: V::In<'_>) -> Result<bool> {
        self.as_table()?.contains_value(key, value)
    }

    /// Deletes one duplicate, and tells whether it was there.
    pub fn delete_value(&mut self, key: K::In<'_>, value: V::In<'_>) -> Result<bool> {
        self.edit(|editor| {
            encoded_pair::<K, V, _>(&key, &value, |key, value| editor.remove(Point::before_value(key, value)))
        })
    }

    /// Deletes the duplicates of `key` that lie in `range`, and gives their number.
    pub fn delete_values<'v>(&mut self, key: K::In<'_>, range: impl RangeBounds<V::In<'v>>) -> Result<u64> {
        self.edit(|editor| value_range::<K, V, _>(&key, range, |[from, to]| editor.remove_range(from, to)))
    }
}
