//! Types that borrow from the bytes that they are read from.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::read_back::Stored;

/// A type that borrows from the bytes that it is read from. Implement it for the type with `'static` in place of
/// its lifetime; see [`Borrowed`].
pub trait Borrowing {
    /// The same type, borrowing for `'a`.
    type For<'a>: Serialize + Deserialize<'a> + 'a;

    /// Returns `item` itself. That this compiles shows that an item can be compared with a copy that borrows for a
    /// shorter time, as the check of a write must.
    fn shorten<'a>(item: &'a Self::For<'_>) -> &'a Self::For<'a>;
}

/// In place of the `T` of a serde codec, reads a type whose strings and bytes are borrowed from the database.
///
/// The bytes are the same as for a type that owns them. JSON cannot lend bytes, nor a string that holds an escape,
/// so there use a `Cow<str>` with `#[serde(borrow)]`.
///
/// ```
/// # use mdbx_store::{TableDef, codec::{Borrowed, Borrowing, Serde}};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// #[derive(PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Page<'a> {
///     title: &'a str,
///     views: u64,
/// }
///
/// impl Borrowing for Page<'static> {
///     type For<'a> = Page<'a>;
///
///     fn shorten<'a>(page: &'a Page<'_>) -> &'a Page<'a> {
///         page
///     }
/// }
///
/// const PAGES: TableDef<u64, Serde<Borrowed<Page>>> = TableDef::new("pages");
///
/// env.batch(|txn| txn.table_mut(PAGES)?.put(1, &Page { title: "Home", views: 3 }))?;
/// let txn = env.read()?;
/// let title: &str = txn.table(PAGES)?.get(1)?.unwrap().title;
/// assert_eq!(title, "Home");
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct Borrowed<T>(PhantomData<fn() -> T>);

impl<T: Borrowing> Stored for Borrowed<T>
where
    for<'a> T::For<'a>: PartialEq,
{
    type For<'a> = T::For<'a>;

    #[inline]
    fn equal(a: &T::For<'_>, b: &T::For<'_>) -> bool {
        *T::shorten(a) == *T::shorten(b)
    }
}
