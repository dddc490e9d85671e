//! How a part of a tuple marks its own end without disturbing the order.

use std::borrow::Cow;

use super::plain::wrong_length;
use super::{Bytes, Codec, Scratch, Str};
use crate::error::{Error, Result};

/// A codec that can come before others in a tuple. The last part of a tuple may be any [`Codec`].
///
/// Numbers, `bool`, `char`, arrays and `()` are stored as they are on their own. [`Bytes`] and [`Str`] end in a zero byte,
/// with the bytes 0 and 1 inside them escaped. They decode to a [`Cow`], which borrows from the database
/// unless the part holds one of those two bytes.
///
/// An implementation must write encodings that sort like their items, none of which begins with another.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot come before the last part of a tuple",
    label = "not a leading part",
    note = "a leading part must mark its own end, as `codec::Str`, `codec::Bytes`, numbers and arrays do",
    note = "put it last, or implement `mdbx_store::codec::Part`"
)]
pub trait Part: Codec {
    /// What a read gives for this part when it is not the last.
    type Leading<'a>;

    /// Appends `item` to what `scratch` holds.
    fn encode_leading(item: &Self::In<'_>, scratch: &mut Scratch) -> Result<()>;

    /// Reads an item from the start of `bytes`, and gives the bytes after it too.
    fn decode_leading(bytes: &[u8]) -> Result<(Self::Leading<'_>, &[u8])>;
}

const END: u8 = 0;
/// Followed by the escaped byte plus one, so `END` occurs nowhere else and sorts below all content.
const ESCAPE: u8 = 1;

impl Part for Bytes {
    type Leading<'a> = Cow<'a, [u8]>;

    #[inline]
    fn encode_leading(item: &&[u8], scratch: &mut Scratch) -> Result<()> {
        let mut rest = *item;
        while let Some(at) = rest.iter().position(|&byte| byte <= ESCAPE) {
            scratch.push(&rest[..at]);
            scratch.push(&[ESCAPE, rest[at] + 1]);
            rest = &rest[at + 1..];
        }
        scratch.push(rest);
        scratch.push(&[END]);
        Ok(())
    }

    #[inline]
    fn decode_leading(bytes: &[u8]) -> Result<(Cow<'_, [u8]>, &[u8])> {
        let plain = bytes.iter().take_while(|&&byte| byte > ESCAPE).count();
        match bytes.split_at(plain) {
            (part, [END, rest @ ..]) => Ok((Cow::Borrowed(part), rest)),
            _ => unescape(bytes).map(|(part, rest)| (Cow::Owned(part), rest)),
        }
    }
}

fn unescape(mut bytes: &[u8]) -> Result<(Vec<u8>, &[u8])> {
    let mut part = Vec::new();
    loop {
        let (byte, rest) = match *bytes {
            [END, ref rest @ ..] => return Ok((part, rest)),
            [ESCAPE, code @ (1 | 2), ref rest @ ..] => (code - 1, rest),
            [ESCAPE, ..] => return Err(Error::codec("a part of the tuple holds a bad escape")),
            [byte, ref rest @ ..] => (byte, rest),
            [] => return Err(Error::codec("a part of the tuple lacks its closing zero byte")),
        };
        part.push(byte);
        bytes = rest;
    }
}

impl Part for Str {
    type Leading<'a> = Cow<'a, str>;

    #[inline]
    fn encode_leading(item: &&str, scratch: &mut Scratch) -> Result<()> {
        Bytes::encode_leading(&item.as_bytes(), scratch)
    }

    #[inline]
    fn decode_leading(bytes: &[u8]) -> Result<(Cow<'_, str>, &[u8])> {
        let (part, rest) = Bytes::decode_leading(bytes)?;
        let text = match part {
            Cow::Borrowed(part) => Cow::Borrowed(Str::decode(part)?),
            Cow::Owned(part) => Cow::Owned(String::from_utf8(part).map_err(Error::codec)?),
        };
        Ok((text, rest))
    }
}

impl<const N: usize> Part for [u8; N] {
    type Leading<'a> = &'a [u8; N];

    #[inline]
    fn encode_leading(item: &&[u8; N], scratch: &mut Scratch) -> Result<()> {
        scratch.push(*item);
        Ok(())
    }

    #[inline]
    fn decode_leading(bytes: &[u8]) -> Result<(&[u8; N], &[u8])> {
        split_fixed(bytes)
    }
}

impl Part for () {
    type Leading<'a> = ();

    #[inline]
    fn encode_leading(_: &(), _: &mut Scratch) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn decode_leading(bytes: &[u8]) -> Result<((), &[u8])> {
        Ok(((), bytes))
    }
}

#[inline]
pub(super) fn split_fixed<const N: usize>(bytes: &[u8]) -> Result<(&[u8; N], &[u8])> {
    bytes.split_first_chunk().ok_or_else(|| wrong_length(N, bytes.len()))
}
