//! Serde codecs without their checks.

use std::marker::PhantomData;

/// The serde codec `C` without its checks: it only encodes, and needs no `PartialEq`. The bytes are those of `C`.
///
/// Use it for a type that has no `PartialEq`, for one that is meant to read back changed, as with a field that has
/// `#[serde(skip)]`, or to save the time of the check. It is then for you to make sure that each item decodes to what
/// you expect, and that equal keys give equal bytes.
///
/// ```
/// # use mdbx_store::{TableDef, codec::{Serde, Unchecked}};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Page {
///     text: String,
///     #[serde(skip)]
///     rendered: Option<String>,
/// }
///
/// const PAGES: TableDef<u64, Unchecked<Serde<Page>>> = TableDef::new("pages");
///
/// let page = Page { text: "*hi*".into(), rendered: Some("<b>hi</b>".into()) };
/// env.batch(|txn| txn.table_mut(PAGES)?.put(1, &page))?;
/// assert_eq!(env.read()?.table(PAGES)?.get(1)?.unwrap().rendered, None);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
///
/// Without it, such a type is no codec:
///
/// ```compile_fail,E0277
/// # use mdbx_store::codec::{Codec, Serde};
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Page(String);
///
/// <Serde<Page> as Codec>::decode(b"\0");
/// ```
#[derive(Debug)]
pub struct Unchecked<C>(PhantomData<fn() -> C>);
