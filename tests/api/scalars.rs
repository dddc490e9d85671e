//! The codecs for `bool`, `char`, floats, `Option`, and integers as other programs store them.

use mdbx_store::codec::{BigEndian, Codec, Native, Prefix, Scratch, Str};

fn encode<C: Codec>(item: C::In<'_>) -> Vec<u8> {
    C::encode(&item, &mut Scratch::new()).unwrap().to_vec()
}

fn refusal<C: Codec>(bytes: &[u8]) -> String {
    C::decode(bytes).err().expect("the bytes are not an item").to_string()
}

macro_rules! assert_stored_as {
    ($codec:ty, $item:expr, $bytes:expr) => {
        assert_eq!(encode::<$codec>($item), $bytes);
        assert_eq!(<$codec>::decode(&$bytes).unwrap(), $item);
    };
}

#[test]
fn encodings_are_frozen() {
    assert_stored_as!(bool, false, [0]);
    assert_stored_as!(bool, true, [1]);
    assert_stored_as!(char, '€', [0, 0, 0x20, 0xac]);
    assert_stored_as!(f32, 1.0, [0xbf, 0x80, 0, 0]);
    assert_stored_as!(f32, -1.0, [0x40, 0x7f, 0xff, 0xff]);
    assert_stored_as!(f64, 2.0, [0xc0, 0, 0, 0, 0, 0, 0, 0]);
    assert_stored_as!(Option<Str>, None, [0]);
    assert_stored_as!(Option<Str>, Some(""), [1]);
    assert_stored_as!(Option<Option<u8>>, Some(None), [1, 0]);
    assert_stored_as!((Option<u8>, bool, Option<char>), (Some(7), true, None), [1, 7, 1, 0]);
    assert_eq!(*Prefix::<(Option<Str>, f32)>::new().part(Some("a")).unwrap(), *b"\x01a\0");
}

#[test]
fn signed_integers_are_stored_as_heed_does() {
    assert_stored_as!(BigEndian<i8>, -2, [0xfe]);
    assert_stored_as!(BigEndian<i16>, 258, [1, 2]);
    assert_stored_as!(BigEndian<i32>, -258, [0xff, 0xff, 0xfe, 0xfe]);
    assert_stored_as!(BigEndian<i64>, i64::MIN, [0x80, 0, 0, 0, 0, 0, 0, 0]);
    assert_stored_as!(BigEndian<i128>, -1, [0xff; 16]);
    assert_stored_as!(Native<u16>, 258, [2, 1]);
    assert_stored_as!(Native<i32>, -2, [0xfe, 0xff, 0xff, 0xff]);
    assert_stored_as!(Native<i64>, i64::MIN, [0, 0, 0, 0, 0, 0, 0, 0x80]);
}

#[test]
fn bytes_of_another_shape_are_refused_with_the_reason() {
    assert_eq!(refusal::<bool>(&[2]), "codec: expected 0 or 1, found 2");
    assert_eq!(refusal::<char>(&[0, 0, 0xd8, 0]), "codec: 0xd800 is no character");
    assert_eq!(refusal::<f64>(&[0; 4]), "codec: expected 8 bytes, found 4");
    assert_eq!(refusal::<Option<u8>>(&[]), "codec: expected 1 bytes, found 0");
    assert_eq!(refusal::<Option<u8>>(&[0, 7]), "codec: expected 1 bytes, found 2");
    assert_eq!(refusal::<(Option<u8>, u8)>(&[3, 7]), "codec: expected 0 or 1, found 3");
}

macro_rules! floats_keep_order_and_bits {
    ($name:ident, $float:ident, $int:ident) => {
        #[test]
        fn $name() {
            let mut rng = fastrand::Rng::with_seed(1);
            let edges =
                [0.0, $float::from_bits(1), $float::MIN_POSITIVE, $float::MAX, $float::INFINITY, $float::NAN];
            let random = std::iter::repeat_with(|| $float::from_bits(rng.$int(..))).take(5000);
            let mut floats: Vec<_> =
                edges.into_iter().chain(random).flat_map(|float| [float, -float]).collect();
            floats.sort_by($float::total_cmp);
            floats.dedup_by_key(|float| float.to_bits());
            assert!(floats.iter().map(|&float| encode::<$float>(float)).is_sorted_by(|a, b| a < b));
            for float in floats {
                assert_eq!($float::decode(&encode::<$float>(float)).unwrap().to_bits(), float.to_bits());
            }
        }
    };
}

floats_keep_order_and_bits!(f32_keeps_order_and_bits, f32, u32);
floats_keep_order_and_bits!(f64_keeps_order_and_bits, f64, u64);

#[test]
fn they_keep_their_order_as_leading_parts() {
    type Key = (Option<Str>, bool, char, Option<i8>);
    let mut encoded = Vec::new();
    for text in [None, Some(""), Some("\0"), Some("a")] {
        for flag in [false, true] {
            for letter in ['\0', 'z', 'é', char::MAX] {
                for number in [None, Some(i8::MIN), Some(0)] {
                    let bytes = encode::<Key>((text, flag, letter, number));
                    let (a, b, c, d) = Key::decode(&bytes).unwrap();
                    assert_eq!((a.as_deref(), b, c, d), (text, flag, letter, number));
                    encoded.push(bytes);
                }
            }
        }
    }
    assert!(encoded.is_sorted_by(|a, b| a < b));
}
