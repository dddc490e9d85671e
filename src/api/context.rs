//! The steps that every typed call shares: encoding its arguments, decoding its result, and labelling its error.

use std::ops::{Bound, RangeBounds};
use std::path::Path;

use super::codec::{Codec, Purpose, Scratch};
use crate::error::{Error, Result};
use crate::page::Layout;
use crate::tree::{Pair, Point, Within};
use crate::txn::Name;

/// A key and a value, as the codecs `K` and `V` give them.
///
/// ```
/// # use mdbx_store::{Entry, Result, TableDef, Txn, codec::Str};
/// # const USERS: TableDef<u64, Str> = TableDef::new("users");
/// fn newest_user(txn: &Txn) -> Result<Option<Entry<'_, u64, Str>>> {
///     txn.table(USERS)?.last()
/// }
/// ```
pub type Entry<'t, K, V> = (<K as Codec>::Out<'t>, <V as Codec>::Out<'t>);

/// What an error should name.
#[derive(Clone, Copy)]
pub struct Context<'t> {
    pub path: &'t Path,
    pub name: Name<'t>,
}

impl Context<'_> {
    #[cold]
    pub fn label(&self, error: Error) -> Error {
        error.in_table(self.name).at(self.path)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| self.label(error))
    }
}

/// For a search or a delete.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn encoded<C: Codec, T>(item: &C::In<'_>, work: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    work(C::encode(item, &mut Scratch::for_search())?)
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn encoded_pair<K: Codec, V: Codec, T>(
    key: &K::In<'_>,
    value: &V::In<'_>,
    work: impl FnOnce(&[u8], &[u8]) -> Result<T>,
) -> Result<T> {
    encoded::<K, T>(
        key,
        #[cfg_attr(not(debug_assertions), inline(always))]
        |key| work(key, V::encode(value, &mut Scratch::for_search()).map_err(|error| error.for_key(key))?),
    )
}

/// Encodes the key of a write, so a codec may refuse what would not read back.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn storable<C: Codec, T>(item: &C::In<'_>, work: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    work(C::encode(item, &mut Scratch::with_purpose(Purpose::Key))?)
}

/// Returns what the values of a table are encoded for. A sorted duplicate is searched for as a key is.
#[inline]
pub fn purpose_of_values(layout: &Layout) -> Purpose {
    if layout.multi { Purpose::Key } else { Purpose::Value }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn storable_pair<K: Codec, V: Codec, T>(
    key: &K::In<'_>,
    value: &V::In<'_>,
    purpose: Purpose,
    work: impl FnOnce(&[u8], &[u8]) -> Result<T>,
) -> Result<T> {
    storable::<K, T>(
        key,
        #[cfg_attr(not(debug_assertions), inline(always))]
        |key| {
            work(
                key,
                V::encode(value, &mut Scratch::with_purpose(purpose)).map_err(|error| error.for_key(key))?,
            )
        },
    )
}

/// Decodes the key or the value of the entry of `key`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn decoded_at<'t, C: Codec>(key: &[u8], bytes: &'t [u8]) -> Result<C::Out<'t>> {
    C::decode(bytes).map_err(|error| error.for_key(key))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn decoded<K: Codec, V: Codec>(pair: Option<Pair<'_>>) -> Result<Option<Entry<'_, K, V>>> {
    pair.map(|(key, value)| Ok((decoded_at::<K>(key, key)?, decoded_at::<V>(key, value)?))).transpose()
}

/// The two ends of a range of entries. `None` is open.
pub type Ends<'p> = [Option<Point<'p>>; 2];

/// Gives `work` the ends of a range of keys.
#[inline]
pub fn key_range<'k, K: Codec, T>(
    range: impl RangeBounds<K::In<'k>>,
    work: impl FnOnce(Ends<'_>) -> Result<T>,
) -> Result<T> {
    edges::<K, T>(range, |edges| {
        work(
            edges.map(|edge| {
                edge.map(|(key, after)| if after { Point::after(key) } else { Point::before(key) })
            }),
        )
    })
}

/// Gives `work` the ends of a range of one key's duplicates.
#[inline]
pub fn value_range<'v, K: Codec, V: Codec, T>(
    key: &K::In<'_>,
    range: impl RangeBounds<V::In<'v>>,
    work: impl FnOnce(Ends<'_>) -> Result<T>,
) -> Result<T> {
    encoded::<K, T>(key, |key| {
        edges::<V, T>(range, |[start, end]| {
            let within = |(value, after)| if after { Within::After(value) } else { Within::Before(value) };
            work(
                [start.map_or(Within::BeforeAll, within), end.map_or(Within::AfterAll, within)]
                    .map(|within| Some(Point { key, within })),
            )
        })
    })
}

/// Each edge is an item's bytes, and whether the edge lies after that item.
#[inline]
fn edges<'i, C: Codec, T>(
    range: impl RangeBounds<C::In<'i>>,
    work: impl FnOnce([Option<(&[u8], bool)>; 2]) -> Result<T>,
) -> Result<T> {
    #[inline]
    fn edge<'s, C: Codec>(
        bound: Bound<&'s C::In<'_>>,
        is_end: bool,
        scratch: &'s mut Scratch,
    ) -> Result<Option<(&'s [u8], bool)>> {
        match bound {
            Bound::Unbounded => Ok(None),
            Bound::Included(item) => Ok(Some((C::encode(item, scratch)?, is_end))),
            Bound::Excluded(item) => Ok(Some((C::encode(item, scratch)?, !is_end))),
        }
    }
    work([
        edge::<C>(range.start_bound(), false, &mut Scratch::for_search())?,
        edge::<C>(range.end_bound(), true, &mut Scratch::for_search())?,
    ])
}
