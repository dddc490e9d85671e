//! Codecs that store their items as they are.

use super::{Codec, CodecName, Scratch};
use crate::error::{Error, Result};

/// Byte strings, stored as they are.
#[derive(Clone, Copy, Debug)]
pub enum Bytes {}

impl Codec for Bytes {
    const CODEC_NAME: CodecName = CodecName::BYTES;

    type In<'a> = &'a [u8];
    type Out<'a> = &'a [u8];

    #[inline]
    fn encode<'a>(item: &'a &[u8], _: &'a mut Scratch) -> Result<&'a [u8]> {
        Ok(item)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&[u8]> {
        Ok(bytes)
    }
}

/// Strings, stored as UTF-8.
#[derive(Clone, Copy, Debug)]
pub enum Str {}

impl Codec for Str {
    const CODEC_NAME: CodecName = CodecName::new("str");

    type In<'a> = &'a str;
    type Out<'a> = &'a str;

    #[inline]
    fn encode<'a>(item: &'a &str, _: &'a mut Scratch) -> Result<&'a [u8]> {
        Ok(item.as_bytes())
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&str> {
        str::from_utf8(bytes).map_err(Error::codec)
    }
}

/// Exactly `N` bytes, stored as they are.
impl<const N: usize> Codec for [u8; N] {
    const CODEC_NAME: CodecName = CodecName::of_array(N);

    type In<'a> = &'a [u8; N];
    type Out<'a> = &'a [u8; N];

    #[inline]
    fn encode<'a>(item: &'a &[u8; N], _: &'a mut Scratch) -> Result<&'a [u8]> {
        Ok(*item)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&[u8; N]> {
        bytes.try_into().map_err(|_| wrong_length(N, bytes.len()))
    }
}

/// No bytes: the value of a table that is a set of keys.
impl Codec for () {
    const CODEC_NAME: CodecName = CodecName::new("()");

    type In<'a> = ();
    type Out<'a> = ();

    #[inline]
    fn encode<'a>(_: &'a (), _: &'a mut Scratch) -> Result<&'a [u8]> {
        Ok(&[])
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<()> {
        <[u8; 0]>::decode(bytes).map(drop)
    }
}

#[cold]
pub(super) fn wrong_length(expected: usize, found: usize) -> Error {
    Error::codec(format!("expected {expected} bytes, found {found}"))
}
