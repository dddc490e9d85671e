//! The trait that every codec implements, and the buffer that it may encode into.

use std::{fmt, io};

use super::CodecName;
use crate::error::Result;

/// Turns Rust values into stored bytes and back.
///
/// A codec is a type, never a value. A table stores only its [name](Self::CODEC_NAME), if it has one.
///
/// ```
/// use mdbx_store::codec::{Codec, CodecName, Scratch};
/// use mdbx_store::Result;
/// use std::net::Ipv4Addr;
///
/// enum Address {}
///
/// impl Codec for Address {
///     const CODEC_NAME: CodecName = CodecName::new("ipv4");
///
///     type In<'a> = Ipv4Addr;
///     type Out<'a> = Ipv4Addr;
///
///     fn encode<'a>(item: &'a Ipv4Addr, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
///         Ok(scratch.push(&item.octets()))
///     }
///
///     fn decode(bytes: &[u8]) -> Result<Ipv4Addr> {
///         u32::decode(bytes).map(Ipv4Addr::from)
///     }
/// }
///
/// assert_eq!(Address::decode(&[127, 0, 0, 1])?, Ipv4Addr::LOCALHOST);
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a codec, so it cannot be the key or the value of a table",
    label = "not a codec",
    note = "for `String` or `&str` use `codec::Str`, for `Vec<u8>` or `&[u8]` use `codec::Bytes`, and for `usize` use `u64`",
    note = "for a type with serde's traits use `codec::Serde<T>`, `Json<T>` or `MessagePack<T>`, each behind a feature",
    note = "those need `T: PartialEq` to check each write; without it, use `codec::Unchecked<Serde<T>>` and the like",
    note = "for any other, implement `mdbx_store::Codec`"
)]
pub trait Codec {
    /// The name of the encoding. A new table stores it, and then refuses codecs of other names, so it must never change.
    /// Codecs that read each other's bytes share a name. By default there is none, and nothing is checked.
    const CODEC_NAME: CodecName = CodecName::NONE;

    /// What a write or a search takes.
    type In<'a>;
    /// What a read gives. It may borrow from the database.
    type Out<'a>;

    /// Gives the bytes of `item`: either borrowed from it, or written to the empty `scratch`.
    fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]>;

    /// Reads an item from exactly these bytes.
    fn decode(bytes: &[u8]) -> Result<Self::Out<'_>>;
}

/// What encoded bytes are for, which decides what a codec must check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// They will be stored, and so must read back.
    Value,
    /// They will be stored and searched for, as a key or a sorted duplicate, and so must also be stable.
    Key,
    /// They will only be searched for.
    Search,
}

const INLINE: usize = 64;

/// A buffer for [`Codec::encode`]. It allocates only past 64 bytes.
#[derive(Clone)]
pub struct Scratch {
    inline: [u8; INLINE],
    len: usize,
    spilled: Vec<u8>,
    purpose: Purpose,
}

impl Scratch {
    /// An empty buffer.
    #[inline]
    pub const fn new() -> Scratch {
        Scratch::with_purpose(Purpose::Value)
    }

    #[inline]
    pub(crate) const fn with_purpose(purpose: Purpose) -> Scratch {
        Scratch { inline: [0; INLINE], len: 0, spilled: Vec::new(), purpose }
    }

    /// An empty buffer for bytes that will not be stored.
    #[inline]
    pub(crate) fn for_search() -> Scratch {
        Scratch::with_purpose(Purpose::Search)
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
        self.spilled.clear();
    }

    /// An empty buffer for a part of what this one is for.
    #[inline]
    pub(super) fn for_part(&self) -> Scratch {
        Scratch::with_purpose(self.purpose)
    }

    #[cfg(any(feature = "serde", feature = "compression"))]
    #[inline]
    pub(super) fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Appends `bytes`, and gives all that has been written so far.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> &[u8] {
        let end = self.len + bytes.len();
        match self.inline.get_mut(self.len..end) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.spill(bytes),
        }
        self.len = end;
        self.as_bytes()
    }

    /// All that has been written so far.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.inline.get(..self.len).unwrap_or(&self.spilled)
    }

    fn spill(&mut self, bytes: &[u8]) {
        if let Some(written) = self.inline.get(..self.len) {
            self.spilled.extend_from_slice(written);
        }
        self.spilled.extend_from_slice(bytes);
    }
}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch::new()
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scratch").field(&self.as_bytes()).finish()
    }
}

/// For serialisers that write to a stream. It never fails.
impl io::Write for Scratch {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
