//! What tables with sorted duplicates offer besides.

use std::ops::RangeBounds;

use super::codec::Codec;
use super::context::{encoded_pair, value_range};
use super::{Iter, Multi, PackedValues, Table, TableMut, Values};
use crate::error::Result;
use crate::tree::{Hit, Path, Point};

impl<'t, K: Codec, V: Codec> Table<'t, K, V, Multi> {
    /// The duplicates of `key` that lie in `range`, from either end.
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
