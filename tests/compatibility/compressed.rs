//! Compressed values keep their encoding. The fixtures were made from docs/codecs.md with C's zlib, and never change.

use mdbx_store::Result;
use mdbx_store::codec::{Bytes, Codec, Compressed, Compression, Scratch};

enum Clicks {}

impl Compression for Clicks {
    fn dictionary() -> &'static [u8] {
        br#"{"kind":"click","page":"/index.html","user":"ada"}"#
    }
}

/// Only the first `header` bytes of what is written are compared, since a compressor may choose any stream.
fn assert_pinned<C>(plain: &[u8], stored: &[u8], header: usize) -> Result<()>
where
    C: for<'a> Codec<In<'a> = &'a [u8], Out<'a> = mdbx_store::codec::Decompressed<Bytes>>,
{
    assert_eq!(C::decode(stored)?.decode()?, plain);
    assert_eq!(C::encode(&plain, &mut Scratch::new())?[..header], stored[..header]);
    Ok(())
}

#[test]
fn each_form_of_a_compressed_value_is_pinned() -> Result<()> {
    let as_it_is = b"\x00\xc2\x41\x24\x35\x61\x62\x63";
    assert_pinned::<Compressed<Bytes>>(b"abc", as_it_is, 8)?;
    assert_pinned::<Compressed<Bytes, Clicks>>(b"abc", as_it_is, 8)?;
    assert_pinned::<Compressed<Bytes>>(b"", &[0; 5], 5)?;

    let deflated = b"\x01\x84\xb8\xc4\xd0\xac\x02\x4b\x4c\x4a\x4e\x1c\x45\xc4\x21\x00";
    assert_pinned::<Compressed<Bytes>>(&b"abc".repeat(100), deflated, 7)?;

    let with_dictionary = b"\x02\xb6\x1a\x13\x0c\x86\x48\x32\xab\x26\x45\x47\x52\x7e\x92\x52\x2d\x00";
    let click = br#"{"kind":"click","page":"/index.html","user":"bob"}"#;
    assert_pinned::<Compressed<Bytes, Clicks>>(click, with_dictionary, 8)
}
