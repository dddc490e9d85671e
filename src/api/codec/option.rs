//! Items that may be absent.

use super::{Codec, CodecName, Part, Scratch};
use crate::error::Result;

/// A `bool` that says whether there is an item, and then the item. `None` sorts first.
impl<C: Codec> Codec for Option<C> {
    const CODEC_NAME: CodecName = CodecName::wrap("option", C::CODEC_NAME);

    type In<'a> = Option<C::In<'a>>;
    type Out<'a> = Option<C::Out<'a>>;

    #[inline]
    fn encode<'a>(item: &'a Self::In<'_>, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        bool::encode_leading(&item.is_some(), scratch)?;
        if let Some(item) = item {
            scratch.push(C::encode(item, &mut scratch.for_part())?);
        }
        Ok(scratch.as_bytes())
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self::Out<'_>> {
        match bool::decode_leading(bytes)? {
            (true, rest) => C::decode(rest).map(Some),
            (false, _) => bool::decode(bytes).map(|_| None),
        }
    }
}

impl<C: Part> Part for Option<C> {
    type Leading<'a> = Option<C::Leading<'a>>;

    #[inline]
    fn encode_leading(item: &Self::In<'_>, scratch: &mut Scratch) -> Result<()> {
        bool::encode_leading(&item.is_some(), scratch)?;
        item.as_ref().map_or(Ok(()), |item| C::encode_leading(item, scratch))
    }

    #[inline]
    fn decode_leading(bytes: &[u8]) -> Result<(Self::Leading<'_>, &[u8])> {
        match bool::decode_leading(bytes)? {
            (true, rest) => C::decode_leading(rest).map(|(item, rest)| (Some(item), rest)),
            (false, rest) => Ok((None, rest)),
        }
    }
}
