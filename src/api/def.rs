//! The name, types and options of a table.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;

use super::codec::Codec;
use crate::error::{Error, Result};
use crate::page::{CodecName, CodecNames, Compare, Layout, OrderKind, OrderName};
use crate::txn::{Name, Wanted};

/// Marks a table with one value for each key.
#[derive(Clone, Copy, Debug)]
pub enum Unique {}

/// Marks a table with sorted duplicates: any number of distinct values for each key.
#[derive(Clone, Copy, Debug)]
pub enum Multi {}

/// [`Unique`] or [`Multi`].
pub trait Kind: sealed::Kind {}
impl Kind for Unique {}
impl Kind for Multi {}

mod sealed {
    pub trait Kind {
        const MULTI: bool;
    }
    impl Kind for super::Unique {
        const MULTI: bool = false;
    }
    impl Kind for super::Multi {
        const MULTI: bool = true;
    }
}

/// The order of a table's keys, or of the duplicates of a key. It is stored with the table.
#[derive(Clone, Copy)]
pub struct Order {
    kind: OrderKind,
    custom: Option<(&'static str, &'static Compare)>,
}

impl Order {
    /// Byte by byte, a prefix first. This is the default.
    pub const BYTES: Order = Order { kind: OrderKind::Bytes, custom: None };
    /// Byte by byte from the last to the first, a suffix first.
    pub const REVERSED: Order = Order { kind: OrderKind::Reversed, custom: None };
    /// As unsigned little-endian integers, all of 4 or all of 8 bytes.
    pub const INTEGER: Order = Order { kind: OrderKind::Integer, custom: None };

    /// By `compare`, which must be a total order and must never change. The name, of 1 to 32 bytes, is stored.
    ///
    /// Opened without this order, the table can be scanned, copied and dumped, but not searched or changed.
    ///
    /// Keys that compare equal are one key, which keeps the bytes that it was first stored with.
    ///
    /// ```
    /// # use mdbx_store::{Order, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// const CASELESS: Order = Order::custom("ascii-caseless", &|a, b| {
    ///     a.iter().map(u8::to_ascii_lowercase).cmp(b.iter().map(u8::to_ascii_lowercase))
    /// });
    /// const HEADERS: TableDef<Str, Str> = TableDef::new("headers").key_order(CASELESS);
    ///
    /// let mut txn = env.write()?;
    /// txn.table_mut(HEADERS)?.put("Host", "example.org")?;
    /// assert_eq!(txn.table(HEADERS)?.get("HOST")?, Some("example.org"));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub const fn custom(
        name: &'static str,
        compare: &'static (dyn Fn(&[u8], &[u8]) -> Ordering + Send + Sync),
    ) -> Order {
        Order { kind: OrderKind::Bytes, custom: Some((name, compare)) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn resolve(order: Option<Order>) -> Result<(OrderKind, OrderName, Option<&'static Compare>)> {
        match order.unwrap_or(Order::BYTES) {
            Order { kind, custom: None } => Ok((kind, OrderName::default(), None)),
            Order { kind, custom: Some((name, compare)) } => Ok((kind, OrderName::new(name)?, Some(compare))),
        }
    }
}

impl fmt::Debug for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.custom {
            Some((name, _)) => f.debug_tuple("Custom").field(&name).finish(),
            None => self.kind.fmt(f),
        }
    }
}

/// Ties codecs to a type without making it own them.
pub(super) type Types<K, V, M> = PhantomData<fn() -> (K, V, M)>;

/// A table's name, its [codecs](crate::codec) `K` and `V`, and its options.
///
/// It is not a handle: each transaction looks the name up, so it never goes stale. The options take effect
/// when the table is created. An existing table must have those that are given; those left out are as stored.
///
/// A new table also stores the [names](crate::codec#names) of `K` and `V`. Opening it with codecs of other names fails with
/// [`ErrorKind::TableMismatch`](crate::ErrorKind::TableMismatch).
///
/// ```
/// # use mdbx_store::{Multi, Order, TableDef, codec::{Bytes, Str}};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// const PAGES: TableDef<Str, Bytes> = TableDef::new("pages").key_order(Order::REVERSED).align(8);
/// const LINKS: TableDef<Str, u64, Multi> = TableDef::new("links").fixed_width();
///
/// let name = format!("log-{}", 7);
/// let log = TableDef::<u64, Str>::new(&name);
///
/// let mut txn = env.write()?;
/// txn.table_mut(PAGES)?.put("example.org", b"<html>")?;
/// txn.table_mut(LINKS)?.put("example.org", 1)?;
/// txn.table_mut(log)?.put(1, "fetched")?;
/// assert_eq!(txn.table_names()?, ["links", "log-7", "pages"]);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[must_use]
pub struct TableDef<'n, K, V, M = Unique> {
    pub(super) name: Name<'n>,
    options: Choices,
    types: Types<K, V, M>,
}

#[derive(Clone, Copy, Debug)]
struct Choices {
    key_order: Option<Order>,
    value_order: Option<Order>,
    align: usize,
    fixed_width: bool,
    whole_separators: bool,
    codecs: CodecNames,
}

impl<'n, K: Codec, V: Codec, M: Kind> TableDef<'n, K, V, M> {
    const fn named(name: Name<'n>) -> Self {
        let options = Choices {
            key_order: None,
            value_order: None,
            align: 1,
            fixed_width: false,
            whole_separators: false,
            codecs: const { CodecNames::new(K::CODEC_NAME, V::CODEC_NAME) },
        };
        TableDef { name, options, types: PhantomData }
    }

    /// The table of this name.
    pub const fn new(name: &'n str) -> Self {
        Self::named(Some(name.as_bytes()))
    }

    /// The table of a name that need not be text.
    pub const fn from_bytes(name: &'n [u8]) -> Self {
        Self::named(Some(name))
    }

    /// The main table, which has no name and always exists. While it is empty, it takes on the kind, the
    /// options and the codecs that it is opened with for writing.
    pub const fn main() -> Self {
        Self::named(None)
    }
}

impl<'n, K, V, M: Kind> TableDef<'n, K, V, M> {
    /// The name; `None` for the main table.
    pub const fn name(&self) -> Option<&'n [u8]> {
        self.name
    }

    /// The order of the keys.
    pub const fn key_order(mut self, order: Order) -> Self {
        self.options.key_order = Some(order);
        self
    }

    /// Starts every value at a multiple of `align`, a power of two up to 64, in memory and in every copy.
    /// Sorted duplicates must then be a multiple of `align` long.
    pub const fn align(mut self, align: usize) -> Self {
        self.options.align = align;
        self
    }

    /// Keeps whole keys in branch pages, at some cost in size. The C library needs this of a table before it
    /// can set a comparator for it. Unlike the other options, it is not required of a table that exists.
    pub const fn whole_separators(mut self) -> Self {
        self.options.whole_separators = true;
        self
    }

    /// Stores and checks these names in place of those of `K` and `V`. It is for a program that copies tables as bytes.
    pub const fn codec_names(mut self, key: CodecName, value: CodecName) -> Self {
        self.options.codecs = CodecNames::new(key, value);
        self
    }

    /// The same table with other codecs. No names are checked, and a table that is created so stores none.
    pub const fn cast<K2, V2>(self) -> TableDef<'n, K2, V2, M> {
        TableDef {
            name: self.name,
            options: Choices { codecs: CodecNames::NONE, ..self.options },
            types: PhantomData,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn wanted(&self) -> Result<Wanted> {
        let Choices { key_order: keys, value_order: values, align, fixed_width, whole_separators, codecs } =
            self.options;
        if !align.is_power_of_two() || align > Layout::MAX_ALIGN {
            return Err(Error::invalid(format!(
                "the alignment {align} is not a power of two up to {}",
                Layout::MAX_ALIGN
            )));
        }
        let (key_order, custom_key_order, compare_keys) = Order::resolve(keys)?;
        let (value_order, custom_value_order, compare_values) = Order::resolve(values)?;
        let (multi, align_shift) = (M::MULTI, align.trailing_zeros() as u8);
        let layout = Layout {
            multi,
            fixed_width,
            whole_separators,
            align_shift,
            key_order,
            value_order,
            custom_key_order,
            custom_value_order,
            codecs,
        };
        Ok(Wanted {
            layout,
            has_key_order: keys.is_some(),
            has_value_order: values.is_some(),
            compare_keys,
            compare_values,
        })
    }
}

impl<K, V> TableDef<'_, K, V, Multi> {
    /// The order of the duplicates of a key.
    pub const fn value_order(mut self, order: Order) -> Self {
        self.options.value_order = Some(order);
        self
    }

    /// Requires all duplicates of a key to be as long as its first.
    pub const fn fixed_width(mut self) -> Self {
        self.options.fixed_width = true;
        self
    }
}

impl<K, V, M> Clone for TableDef<'_, K, V, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V, M> Copy for TableDef<'_, K, V, M> {}

impl<K, V, M> fmt::Debug for TableDef<'_, K, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableDef")
            .field("name", &self.name.map(String::from_utf8_lossy))
            .field("options", &self.options)
            .finish()
    }
}
