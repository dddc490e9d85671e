//! The compressing wrapper. `tests/compatibility` pins its bytes.

use std::sync::LazyLock;

use mdbx_store::codec::{Bytes, Codec, Compressed, Compression, Json, Scratch, Str};
use mdbx_store::{ErrorKind, Multi, Result, TableDef};

use crate::fixture::{Db, assert_fails};

const CLICK: &str = r#"{"kind":"click","page":"/index.html","user":"grace"}"#;

macro_rules! settings {
    ($name:ident, $max_len:expr, $dictionary:expr) => {
        enum $name {}

        impl Compression for $name {
            const MAX_LEN: u32 = $max_len;

            fn dictionary() -> &'static [u8] {
                static DICTIONARY: LazyLock<Vec<u8>> = LazyLock::new(|| $dictionary.into());
                &DICTIONARY
            }
        }
    };
}

settings!(Ada, 1 << 20, CLICK.replace("grace", "ada"));
settings!(Bob, 1 << 20, CLICK.replace("click", "press"));
settings!(Long, 1 << 20, "-".repeat(100_000) + CLICK);
settings!(Short, 100, "");
settings!(Unbounded, u32::MAX, "");

fn stored<S: Compression>(plain: &[u8]) -> Result<Vec<u8>> {
    Ok(Compressed::<Bytes, S>::encode(&plain, &mut Scratch::new())?.to_vec())
}

fn read<S: Compression>(stored: &[u8]) -> Result<Vec<u8>> {
    Ok(Compressed::<Bytes, S>::decode(stored)?.into_bytes())
}

#[test]
fn any_bytes_read_back_and_grow_by_five_at_most() -> Result<()> {
    fn check<S: Compression>(plain: &[u8]) -> Result<()> {
        let stored = stored::<S>(plain)?;
        assert!(stored.len() <= plain.len() + 5 && read::<S>(&stored)? == plain);
        Ok(())
    }
    let mut random = fastrand::Rng::with_seed(1);
    for len in (0..140).chain([16_383, 16_384, 70_000]) {
        for highest in [0, 3, 255] {
            let plain = Vec::from_iter((0..len).map(|_| random.u8(..=highest)));
            check::<Unbounded>(&plain).and(check::<Ada>(&plain)).and(check::<Long>(&plain))?;
        }
    }
    check::<Unbounded>(&vec![0; 8 << 20])
}

#[test]
fn it_wraps_codecs_that_own_and_codecs_that_borrow() -> Result<()> {
    const LISTS: TableDef<u64, Compressed<Json<Vec<f64>>>> = TableDef::new("lists");
    const CLICKS: TableDef<u64, Compressed<Str, Ada>> = TableDef::new("clicks");
    let db = Db::new();
    let mut txn = db.write()?;
    txn.table_mut(LISTS)?.put(1, &vec![0.5; 1000])?;
    // The inner codec still makes its own checks.
    assert_fails!(txn.table_mut(LISTS)?.put(2, &vec![f64::INFINITY]), ErrorKind::Codec(_));
    let mut loader = txn.loader(CLICKS)?;
    loader.put(1, CLICK)?;
    loader.finish(&mut txn)?;
    txn.commit()?;

    let txn = db.read()?;
    assert_eq!(txn.table(LISTS)?.get(1)?.unwrap().decode()?, [0.5; 1000]);
    assert_eq!(txn.table(CLICKS)?.get(1)?.unwrap().decode()?, CLICK);
    Ok(())
}

#[test]
fn a_dictionary_helps_and_only_the_right_one_reads() -> Result<()> {
    let (with, without) = (stored::<Ada>(CLICK.as_bytes())?, stored::<Short>(CLICK.as_bytes())?);
    assert!(with.len() < without.len() / 2 && stored::<Long>(CLICK.as_bytes())?.len() < without.len() / 2);
    assert!(assert_fails!(read::<Bob>(&with), ErrorKind::Codec(_)).contains("another dictionary"));
    assert!(assert_fails!(read::<Short>(&with), ErrorKind::Codec(_)).contains("the codec has none"));
    assert_eq!(read::<Ada>(&stored::<Short>(&[7; 100])?)?, [7; 100]);

    // Two dictionaries may have the same id.
    let mut disguised = with;
    disguised[5..7].copy_from_slice(&stored::<Bob>(CLICK.as_bytes())?[5..7]);
    assert!(assert_fails!(read::<Bob>(&disguised), ErrorKind::Codec(_)).contains("checksum"));
    Ok(())
}

#[test]
fn the_bound_holds_for_writes_and_reads() -> Result<()> {
    assert_eq!(read::<Short>(&stored::<Short>(&[7; 100])?)?, [7; 100]);
    assert!(assert_fails!(stored::<Short>(&[7; 101]), ErrorKind::Codec(_)).contains("MAX_LEN` is 100"));
    for plain in [vec![7; 101], Vec::from_iter(0..101)] {
        let message = assert_fails!(read::<Short>(&stored::<Unbounded>(&plain)?), ErrorKind::Codec(_));
        assert!(message.contains("has 101 bytes"));
    }
    // A few bytes claim to hold 1 GiB, and a stream of 1 MiB claims to hold 100 bytes.
    let boast = b"\x01\0\0\0\0\x80\x80\x80\x80\x04\x03\0";
    assert!(assert_fails!(read::<Unbounded>(boast), ErrorKind::Codec(_)).contains("too short"));
    let mut bomb = stored::<Unbounded>(&vec![0; 1 << 20])?;
    bomb.splice(5..8, [100]);
    assert!(assert_fails!(read::<Short>(&bomb), ErrorKind::Codec(_)).contains("stated length"));
    Ok(())
}

#[test]
fn damage_never_gives_other_bytes() -> Result<()> {
    let text = CLICK.repeat(3).into_bytes();
    for (plain, whole) in [
        (&text[..], stored::<Ada>(&text)?),
        (&text, stored::<Unbounded>(&text)?),
        (b"abc", stored::<Ada>(b"abc")?),
    ] {
        for len in 0..whole.len() {
            assert_fails!(read::<Ada>(&whole[..len]), ErrorKind::Codec(_));
        }
        assert_fails!(read::<Ada>(&[&whole[..], &[0]].concat()), ErrorKind::Codec(_));
        for bit in 0..whole.len() * 8 {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            // A stream has bits that do not matter, such as its padding.
            assert!(read::<Ada>(&damaged).ok().is_none_or(|read| read == plain));
        }
    }
    Ok(())
}

#[test]
fn keys_and_duplicates_are_refused() -> Result<()> {
    const KEYS: TableDef<(u64, Compressed<Str>), ()> = TableDef::new("keys");
    const DUPLICATES: TableDef<u64, Compressed<Str>, Multi> = TableDef::new("duplicates");
    let db = Db::new();
    let mut txn = db.write()?;
    assert_fails!(txn.table_mut(KEYS)?.put((1, CLICK), ()), ErrorKind::Codec(_));
    assert_fails!(txn.table_mut(KEYS)?.get((1, CLICK)), ErrorKind::Codec(_));
    assert_fails!(txn.table_mut(DUPLICATES)?.put(1, CLICK), ErrorKind::Codec(_));
    assert_fails!(txn.loader(DUPLICATES)?.put(1, CLICK), ErrorKind::Codec(_));
    Ok(())
}
