//! The codecs: frozen bytes, round trips, order, and bytes that no codec wrote.

use std::borrow::Cow;

use mdbx_store::ErrorKind;
use mdbx_store::codec::{Bytes, Codec, Native, Prefix, Scratch, Serde, Str};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn encode<C: Codec>(item: C::In<'_>) -> Vec<u8> {
    C::encode(&item, &mut Scratch::new()).unwrap().to_vec()
}

fn refusal<C: Codec>(bytes: &[u8]) -> String {
    let error = C::decode(bytes).err().expect("the bytes are not an item");
    assert!(matches!(error.kind(), ErrorKind::Codec(_)));
    error.to_string()
}

#[test]
fn encodings_are_frozen() {
    assert_eq!(encode::<Bytes>(b"\0\x01\xff"), b"\0\x01\xff");
    assert_eq!(encode::<Str>("é\0"), b"\xc3\xa9\0");
    assert_eq!(encode::<()>(()), b"");
    assert_eq!(encode::<[u8; 2]>(&[0, 9]), [0, 9]);
    assert_eq!(encode::<u8>(200), [200]);
    assert_eq!(encode::<u16>(0x0102), [1, 2]);
    assert_eq!(encode::<u32>(0x0102), [0, 0, 1, 2]);
    assert_eq!(encode::<u64>(0x0102), [0, 0, 0, 0, 0, 0, 1, 2]);
    assert_eq!(encode::<u128>(1), [&[0; 15][..], &[1]].concat());
    assert_eq!(encode::<i8>(i8::MIN), [0]);
    assert_eq!(encode::<i16>(-1), [0x7f, 0xff]);
    assert_eq!(encode::<i32>(1), [0x80, 0, 0, 1]);
    assert_eq!(encode::<i64>(-2), [0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xfe]);
    assert_eq!(encode::<i128>(i128::MAX), [0xff; 16]);
    assert_eq!(encode::<Native<u32>>(0x0102), [2, 1, 0, 0]);
    assert_eq!(encode::<Native<u64>>(0x0102), [2, 1, 0, 0, 0, 0, 0, 0]);
    assert_eq!(encode::<(Str, u16)>(("ab", 7)), b"ab\0\0\x07");
    assert_eq!(encode::<(Bytes, Bytes)>((&[0, 1, 2], &[0, 1, 2])), [1, 1, 1, 2, 2, 0, 0, 1, 2]);
    assert_eq!(encode::<(u8, (), [u8; 1], Str, i8, Str)>((1, (), &[0], "", 0, "z")), [1, 0, 0, 0x80, b'z']);
    let item = ("a".to_owned(), vec![300], Some(-1));
    assert_eq!(encode::<Serde<(String, Vec<u32>, Option<i32>)>>(&item), [1, b'a', 1, 0xac, 2, 1, 1]);
}

#[test]
fn bytes_of_another_shape_are_refused_with_the_reason() {
    assert_eq!(refusal::<u64>(&[0; 4]), "codec: expected 8 bytes, found 4");
    assert_eq!(refusal::<Native<u32>>(&[0; 8]), "codec: expected 4 bytes, found 8");
    assert_eq!(refusal::<()>(&[0; 2]), "codec: expected 0 bytes, found 2");
    assert_eq!(refusal::<(u32, Str)>(&[0; 3]), "codec: expected 4 bytes, found 3");
    assert!(refusal::<Str>(&[0xff]).contains("utf-8"));
    assert!(refusal::<(Str, ())>(&[1, 1, 0xff, 0]).contains("utf-8"));
    assert!(refusal::<(Str, Str)>(b"ab").contains("closing zero"));
    assert!(refusal::<(Bytes, Str)>(&[1, 3, 0]).contains("bad escape"));
    assert!(refusal::<Serde<u8>>(&[1, 2, 3]).contains("2 bytes are left over"));
    assert!(refusal::<Serde<String>>(&[5, b'a']).contains("end of buffer"));
}

#[test]
fn leading_parts_borrow_unless_they_hold_an_escape() {
    assert!(matches!(<(Str, Str)>::decode(b"a\0b\0").unwrap(), (Cow::Borrowed("a"), "b\0")));
    assert!(matches!(<(Str, ())>::decode(b"\x01\x01\0").unwrap(), (Cow::Owned(text), ()) if text == "\0"));
}

#[test]
fn short_items_are_encoded_inside_the_scratch_buffer() {
    let mut scratch = Scratch::new();
    let start = std::ptr::from_ref(&scratch).addr();
    let text = "x".repeat(55);
    let item = (text.as_str(), 7);
    let bytes = <(Str, u64)>::encode(&item, &mut scratch).unwrap();
    assert_eq!(bytes.len(), 64);
    assert!((start..start + size_of::<Scratch>()).contains(&bytes.as_ptr().addr()));
}

/// Short strings over the bytes that escaping cares about, so that ties and prefixes are common.
fn awkward() -> impl Strategy<Value = Vec<u8>> {
    vec(prop::sample::select(&[0, 1, 2, 3, 0xff][..]), 0..4)
}

fn config() -> ProptestConfig {
    ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() }
}

macro_rules! integers_keep_their_order {
    ($($name:ident: $int:ty),*) => {proptest! {
        #![proptest_config(config())]
        $(#[test]
        fn $name(a: $int, b: $int) {
            for b in [b, a.wrapping_add(1), <$int>::MIN, <$int>::MAX, 0] {
                prop_assert_eq!(encode::<$int>(a).cmp(&encode::<$int>(b)), a.cmp(&b));
                prop_assert_eq!(<$int>::decode(&encode::<$int>(b))?, b);
            }
        })*
    }};
}

integers_keep_their_order!(
    u8_keeps_order: u8, u16_keeps_order: u16, u32_keeps_order: u32, u64_keeps_order: u64,
    u128_keeps_order: u128, i8_keeps_order: i8, i16_keeps_order: i16, i32_keeps_order: i32,
    i64_keeps_order: i64, i128_keeps_order: i128
);

type Mixed = (Bytes, i8, Bytes, Bytes);
type MixedItem = (Vec<u8>, i8, Vec<u8>, Vec<u8>);

fn mixed() -> impl Strategy<Value = MixedItem> {
    (awkward(), prop::sample::select(&[i8::MIN, -127, 0, i8::MAX][..]), awkward(), awkward())
}

fn encode_mixed(item: &MixedItem) -> Vec<u8> {
    encode::<Mixed>((&item.0, item.1, &item.2, &item.3))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn tuples_keep_their_order(mut items in vec(mixed(), 30)) {
        items.sort();
        items.dedup();
        prop_assert!(items.iter().map(encode_mixed).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn tuples_of_any_length_round_trip(a in vec(any::<u8>(), 0..150), b: i64, c: String, d: String) {
        let bytes = encode::<(Bytes, i64, Str, Str)>((&a, b, &c, &d));
        let item = <(Bytes, i64, Str, Str)>::decode(&bytes)?;
        prop_assert_eq!((&*item.0, item.1, &*item.2, item.3), (&*a, b, &*c, &*d));
    }

    #[test]
    fn a_prefix_matches_exactly_the_tuples_with_its_parts(wanted in mixed(), items in vec(mixed(), 30)) {
        let one = Prefix::<Mixed>::new().part(&wanted.0)?;
        let two = one.clone().part(wanted.1)?;
        for item in items.iter().chain([&wanted]) {
            let bytes = encode_mixed(item);
            prop_assert_eq!(bytes.starts_with(&one), item.0 == wanted.0);
            prop_assert_eq!(bytes.starts_with(&two), item.0 == wanted.0 && item.1 == wanted.1);
        }
    }

    #[test]
    fn whatever_decodes_as_a_tuple_encodes_to_the_same_bytes(a in awkward(), b in awkward()) {
        let bytes = [a, b].concat();
        if let Ok((first, last)) = <(Bytes, Bytes)>::decode(&bytes) {
            prop_assert_eq!(&encode::<(Bytes, Bytes)>((&first, last)), &bytes);
        }
    }

    #[test]
    fn serde_round_trips(item: (String, Vec<i64>, Option<bool>)) {
        type Record = Serde<(String, Vec<i64>, Option<bool>)>;
        prop_assert_eq!(Record::decode(&encode::<Record>(&item))?, item);
    }
}
