//! Reading a table.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::path::Path;

use super::codec::{Codec, Scratch};
use super::context::{Context, Ends, Entry, decoded_at, encoded, key_range};
use super::def::Types;
use super::{Cursor, Iter, Unique};
use crate::error::{Error, Result};
use crate::page::{Comparator, OrderName};
use crate::tree::{self, BATCH, Point, Range, Tree};
use crate::txn::{Editor, Found, Wanted};

/// A table without its types.
#[derive(Clone, Copy)]
pub(super) struct View<'t> {
    pub tree: Tree<'t>,
    pub context: Context<'t>,
    /// The custom order that the caller has no comparator for, if any.
    pub missing: OrderName,
}

impl<'t> View<'t> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of(editor: &'t Editor<'_>) -> Result<View<'t>> {
        let context = Context { path: editor.path(), name: editor.name() };
        context.run(|| editor.check())?;
        Ok(View { tree: editor.view(), context, missing: *editor.missing_order() })
    }

    /// Runs work that compares keys or duplicates.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn search<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.context.run(|| Wanted::require(&self.missing).and_then(|()| work()))
    }

    #[inline]
    pub fn between(&self, [from, to]: Ends<'_>) -> Result<Range<'t>> {
        let mut range = Range::all(self.tree);
        if from.is_some() || to.is_some() {
            Wanted::require(&self.missing)?;
            range.narrow(from, to)?;
        }
        Ok(range)
    }
}

/// A table of a transaction, for reading. What it gives borrows from the transaction, and not from it.
///
/// An *entry* is a key and a value. In a [`Multi`](crate::Multi) table each duplicate is an entry of its own.
///
/// ```
/// # use mdbx_store::{Result, TableDef};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// const SQUARES: TableDef<i32, i32> = TableDef::new("squares");
/// env.batch(|txn| (-9..=9).try_for_each(|n| txn.table_mut(SQUARES)?.put(n, n * n)))?;
///
/// let txn = env.read()?;
/// let squares = txn.table(SQUARES)?;
/// assert_eq!(squares.get(-3)?, Some(9));
/// assert_eq!(squares.range(-1..2)?.rev().collect::<Result<Vec<_>>>()?, [(1, 1), (0, 0), (-1, 1)]);
/// assert_eq!((squares.count(5..)?, squares.rank(0)?, squares.nth(10)?), (5, 9, Some((1, 1))));
/// # Ok::<(), mdbx_store::Error>(())
/// ```
pub struct Table<'t, K, V, M = Unique> {
    pub(super) view: View<'t>,
    types: Types<K, V, M>,
}

impl<'t, K, V, M> Table<'t, K, V, M> {
    #[inline]
    pub(super) fn new(view: View<'t>) -> Self {
        Table { view, types: PhantomData }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn open(found: &Found<'t>, wanted: &Wanted, path: &'t Path) -> Result<Self> {
        let layout = match wanted.check(&found.record.layout) {
            Ok(()) => &found.record.layout,
            // An empty main table reads as what it would become if it were opened for writing.
            Err(_) if found.name.is_none() && found.tree.len() == 0 => &wanted.layout,
            Err(mismatch) => return Err(mismatch),
        };
        let (orders, missing) = wanted.orders(layout);
        Ok(Table::new(View {
            tree: found.tree.with_orders(orders),
            context: Context { path, name: found.name },
            missing,
        }))
    }

    /// The same table with other codecs. This costs nothing.
    pub fn cast<K2, V2>(self) -> Table<'t, K2, V2, M> {
        Table::new(self.view)
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> u64 {
        self.view.tree.len()
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<'t, K: Codec, V: Codec, M> Table<'t, K, V, M> {
    /// The value of `key`, or the first of its duplicates.
    #[inline]
    pub fn get(&self, key: K::In<'_>) -> Result<Option<V::Out<'t>>> {
        self.view.search(|| {
            encoded::<K, _>(&key, |key| {
                self.view.tree.get(key)?.map(|value| decoded_at::<V>(key, value)).transpose()
            })
        })
    }

    /// What [`get`](Self::get) gives for each key, in the same order. The searches are interleaved, so that
    /// their cache misses and disk reads overlap. On a large table that is several times faster.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// # let mut txn = env.write()?;
    /// # txn.table_mut(USERS)?.put(7, "Ada")?;
    /// assert_eq!(txn.table(USERS)?.get_many([8, 7])?, [None, Some("Ada")]);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn get_many<'k>(&self, keys: impl IntoIterator<Item = K::In<'k>>) -> Result<Vec<Option<V::Out<'t>>>> {
        self.view.search(|| {
            let mut keys = keys.into_iter();
            let mut values = Vec::with_capacity(keys.size_hint().0.min(1 << 16));
            let (mut batch, mut scratches) = (Vec::with_capacity(BATCH), Vec::new());
            loop {
                batch.clear();
                batch.extend(keys.by_ref().take(BATCH));
                let (mut bytes, len) = ([&[][..]; BATCH], batch.len());
                scratches.resize_with(len, Scratch::for_search);
                for ((bytes, key), scratch) in bytes.iter_mut().zip(&batch).zip(&mut scratches) {
                    scratch.clear();
                    *bytes = K::encode(key, scratch)?;
                }
                let done = values.len();
                self.view.tree.get_batch(&bytes[..len], |value| {
                    let value = value.map(|value| decoded_at::<V>(bytes[values.len() - done], value));
                    value.transpose().map(|value| values.push(value))
                })?;
                if len < BATCH {
                    return Ok(values);
                }
            }
        })
    }

    /// Whether `key` is there. This reads no value.
    pub fn contains(&self, key: K::In<'_>) -> Result<bool> {
        self.view.search(|| encoded::<K, _>(&key, |key| self.view.tree.contains(key)))
    }

    /// The lowest entry.
    pub fn first(&self) -> Result<Option<Entry<'t, K, V>>> {
        self.cursor()?.first()
    }

    /// The highest entry.
    pub fn last(&self) -> Result<Option<Entry<'t, K, V>>> {
        self.cursor()?.last()
    }

    /// The entry with `index` entries before it, found in logarithmic time.
    pub fn nth(&self, index: u64) -> Result<Option<Entry<'t, K, V>>> {
        self.cursor()?.nth(index)
    }

    /// The number of entries below `key`, which need not be there, found in logarithmic time.
    pub fn rank(&self, key: K::In<'_>) -> Result<u64> {
        let mut cursor = tree::Cursor::new(self.view.tree);
        self.view.search(|| {
            encoded::<K, _>(&key, |key| cursor.seek_gap(Point::before(key))).and_then(|_| cursor.rank())
        })
    }

    /// The number of entries in a range of keys, found in logarithmic time.
    pub fn count<'k>(&self, range: impl RangeBounds<K::In<'k>>) -> Result<u64> {
        self.view.context.run(|| key_range::<K, _>(range, |ends| self.view.between(ends)?.len()))
    }

    /// All entries in order, from either end.
    #[inline]
    pub fn iter(&self) -> Result<Iter<'t, K, V>> {
        Ok(Iter::new(Range::all(self.view.tree), self.view.context))
    }

    /// The entries in a range of keys, from either end. A range that ends before it starts is empty.
    ///
    /// For byte strings, see [`byte_range!`](crate::byte_range).
    #[inline]
    pub fn range<'k>(&self, range: impl RangeBounds<K::In<'k>>) -> Result<Iter<'t, K, V>> {
        let context = self.view.context;
        context.run(|| key_range::<K, _>(range, |ends| Ok(Iter::new(self.view.between(ends)?, context))))
    }

    /// The entries whose encoded keys start with `prefix`, from either end. The table must be in byte order.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::{Prefix, Str}};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// type Visit = (Str, u64);
    /// let mut visits = txn.table_mut(TableDef::<Visit, ()>::new("visits"))?;
    /// visits.put(("ada", 1), ())?;
    /// visits.put(("adam", 2), ())?;
    ///
    /// assert_eq!(visits.prefix("ada")?.count(), 2);
    /// assert_eq!(visits.prefix(Prefix::<Visit>::new().part("ada")?)?.count(), 1);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Result<Iter<'t, K, V>> {
        self.view.search(|| {
            require_byte_order(self.view.tree.orders().keys)?;
            let prefix = prefix.as_ref();
            let mut above = Scratch::new();
            let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| {
                above.push(&prefix[..last]);
                Point::before(above.push(&[prefix[last] + 1]))
            });
            Ok(Iter::new(self.view.between([Some(Point::before(prefix)), end])?, self.view.context))
        })
    }

    /// A new cursor, which is unplaced.
    #[inline]
    pub fn cursor(&self) -> Result<Cursor<'t, K, V, M>> {
        Ok(Cursor::new(&self.view))
    }
}

pub(super) fn require_byte_order(order: Comparator) -> Result<()> {
    match order {
        Comparator::Bytes => Ok(()),
        _ => Err(Error::invalid("a search by leading bytes needs byte order")),
    }
}

impl<K, V, M> Clone for Table<'_, K, V, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V, M> Copy for Table<'_, K, V, M> {}

impl<K, V, M> fmt::Debug for Table<'_, K, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table")
            .field("name", &self.view.context.name.map(String::from_utf8_lossy))
            .field("len", &self.len())
            .finish()
    }
}
