//! The codecs' decoders: any bytes give an error, or an item that encodes to the same bytes and sorts like them.

#![no_main]

use std::collections::BTreeMap;

use libfuzzer_sys::fuzz_target;
use mdbx_store::codec::{Bytes, Codec, Native, Scratch, Serde, Str};

/// `$input` turns what the codec gives into what it takes.
macro_rules! round_trip {
    ($codec:ty, $bytes:expr, $item:pat => $input:expr) => {
        if let Ok($item) = <$codec>::decode($bytes) {
            assert_eq!(<$codec>::encode(&$input, &mut Scratch::new()).unwrap(), $bytes);
        }
    };
}

macro_rules! ordered {
    ($codec:ty, $left:expr, $right:expr, $item:pat => $input:expr) => {
        round_trip!($codec, $left, $item => $input);
        if let (Ok(left), Ok(right)) = (<$codec>::decode($left), <$codec>::decode($right)) {
            assert_eq!(left.cmp(&right), $left.cmp($right));
        }
    };
}

type Record = (String, Vec<Option<i64>>, BTreeMap<u16, Vec<u8>>, Result<char, bool>);

fuzz_target!(|input: (&[u8], &[u8])| {
    let (left, right) = input;
    macro_rules! plain {
        ($($codec:ty),+) => { $(ordered!($codec, left, right, item => item);)+ };
    }
    plain!(Bytes, Str, (), [u8; 3], u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, (i16, u8, Str));
    ordered!((Bytes, Bytes), left, right, (a, b) => (&*a, b));
    ordered!((Str, i32), left, right, (a, b) => (&*a, b));
    ordered!((u8, (Str, Str)), left, right, (a, (b, c)) => (a, (&*b, c)));
    ordered!((Str, Bytes, i8, (), [u8; 2], Str), left, right, (a, b, c, d, e, f) => (&*a, &*b, c, d, e, f));
    plain!(bool, char, Option<Str>, (Option<i8>, bool, char, Option<()>));
    round_trip!(f32, left, item => item);
    round_trip!((f64, f64), left, item => item);
    round_trip!(Native<u32>, left, item => item);
    round_trip!(Native<u64>, left, item => item);

    // Postcard reads some numbers that it would write shorter, so here it is the item that must come back.
    if let Ok(record) = Serde::<Record>::decode(left) {
        let bytes = Serde::<Record>::encode(&&record, &mut Scratch::new()).unwrap().to_vec();
        assert_eq!(Serde::<Record>::decode(&bytes).unwrap(), record);
    }
});
