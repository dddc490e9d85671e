//! Types that borrow from the bytes that they are read from.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

/// A type that borrows from the bytes that it is read from. Implement it for the type with `'static` in place of
/// its lifetime; see [`Borrowed`].
pub trait Borrowing {
    /// The same type, borrowing for `'a`.
    type For<'a>: Serialize + Deserialize<'a> + 'a;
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
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Page<'a> {
///     title: &'a str,
///     views: u64,
/// }
///
/// impl Borrowing for Page<'static> {
///     type For<'a> = Page<'a>;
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
