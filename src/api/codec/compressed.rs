//! A wrapper that compresses the values of another codec. `deflate.rs` has the stored encoding.

use std::fmt;
use std::marker::PhantomData;

use super::deflate::Settings;
use super::{Codec, CodecName, Purpose, Scratch};
use crate::error::{Error, Result};

/// The values of the codec `C`, each compressed with DEFLATE under the settings `S`. It needs the feature `compression`.
///
/// A write takes what `C` takes. A read gives a [`Decompressed`], which owns the bytes that `C` may borrow from.
///
/// A write fails with [`ErrorKind::Codec`](crate::ErrorKind::Codec) unless the value reads back. So does a read of a value that is
/// damaged, longer than [`Compression::MAX_LEN`], or made with another dictionary. Keys and sorted duplicates are refused: they
/// are found by their bytes, and another release may compress the same item to other bytes.
///
/// ```
/// # use mdbx_store::{Env, TableDef, codec::{Compressed, Str}};
/// # let env = Env::temporary()?;
/// const PAGES: TableDef<u64, Compressed<Str>> = TableDef::new("pages");
///
/// let text = "<p>Hello</p>".repeat(1000);
/// env.batch(|txn| txn.table_mut(PAGES)?.put(1, &text))?;
/// let page = env.read()?.table(PAGES)?.get(1)?.unwrap();
/// assert_eq!(page.decode()?, text);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct Compressed<C, S = NoDictionary>(PhantomData<fn() -> (C, S)>);

/// The settings of [`Compressed`]. Implement it for an empty enum, and give only what should differ from the defaults.
///
/// ```
/// use mdbx_store::codec::Compression;
///
/// enum Events {}
///
/// impl Compression for Events {
///     const MAX_LEN: u32 = 64 << 10;
///
///     fn dictionary() -> &'static [u8] {
///         br#"{"kind":"click","page":"/index.html"}{"kind":"scroll","page":"/about.html"}"#
///     }
/// }
/// ```
pub trait Compression {
    /// The most bytes that a value may have before it is compressed, and so the most that a read allocates for them. The default
    /// is 16 MiB. It may be raised at any time.
    const MAX_LEN: u32 = 16 << 20;

    /// Bytes that values are likely to repeat, such as some typical values one after another. Only the last 32 KiB are used.
    /// The default is none.
    ///
    /// It is not stored, and the values that were written with it cannot be read without it. Those that were written without
    /// one can be read with any.
    fn dictionary() -> &'static [u8] {
        &[]
    }
}

/// The default settings of [`Compressed`].
#[derive(Clone, Copy, Debug)]
pub enum NoDictionary {}

impl Compression for NoDictionary {}

impl<C: Codec, S: Compression> Codec for Compressed<C, S> {
    const CODEC_NAME: CodecName = CodecName::wrap("deflate", C::CODEC_NAME);

    type In<'a> = C::In<'a>;
    type Out<'a> = Decompressed<C>;

    fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        if scratch.purpose() != Purpose::Value {
            return Err(Error::codec(
                "a key or a sorted duplicate cannot be compressed, since it is found by its bytes",
            ));
        }
        let settings = Settings::new(S::dictionary(), S::MAX_LEN);
        let stored = settings.compress(C::encode(item, &mut scratch.for_part())?)?;
        Ok(scratch.push(&stored))
    }

    fn decode(bytes: &[u8]) -> Result<Decompressed<C>> {
        let bytes = Settings::new(S::dictionary(), S::MAX_LEN).decompress(bytes)?;
        Ok(Decompressed { bytes, codec: PhantomData })
    }
}

/// A value that [`Compressed`] has read: the bytes that the codec `C` wrote. It borrows nothing from the transaction.
pub struct Decompressed<C> {
    bytes: Vec<u8>,
    codec: PhantomData<fn() -> C>,
}

impl<C: Codec> Decompressed<C> {
    /// Gives the item, which may borrow from this.
    pub fn decode(&self) -> Result<C::Out<'_>> {
        C::decode(&self.bytes)
    }
}

impl<C> Decompressed<C> {
    /// The bytes that `C` wrote.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Gives up those bytes, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl<C> Clone for Decompressed<C> {
    fn clone(&self) -> Decompressed<C> {
        Decompressed { bytes: self.bytes.clone(), codec: PhantomData }
    }
}

/// Compares the bytes.
impl<C> PartialEq for Decompressed<C> {
    fn eq(&self, other: &Decompressed<C>) -> bool {
        self.bytes == other.bytes
    }
}

impl<C> Eq for Decompressed<C> {}

impl<C> fmt::Debug for Decompressed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Decompressed(\"{}\")", self.bytes.escape_ascii())
    }
}
