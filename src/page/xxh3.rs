//! XXH3-64 of whole pages, on x86-64. Other lengths and processors use `twox-hash`, which the tests compare it with.
//!
//! Hashing is much of a small commit's work: with `twox-hash` alone, a commit of one put takes about a quarter more
//! instructions (`benches/counts`, AVX2). This form is unrolled, uses the widest vectors that the
//! processor has, and skips the zeros of a page's free space. It can also copy the page in the same pass.

#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::os::Caching;

/// The hash has eight lanes, and each takes one word of every stripe of 64 bytes.
type Lanes = [u64; 8];
/// After each of these, the lanes are scrambled.
type Block = [u8; 1024];
/// Stripes that are tested for zeros together.
const GROUP: usize = 4;

/// The specification's default secret, as little-endian words.
const SECRET: [u64; 24] = [
    0xBE4B_A423_396C_FEB8,
    0x1CAD_21F7_2C81_017C,
    0xDB97_9083_E96D_D4DE,
    0x1F67_B3B7_A4A4_4072,
    0x78E5_C0CC_4EE6_79CB,
    0x2172_FFCC_7DD0_5A82,
    0x8E24_43F7_7446_08B8,
    0x4C26_3A81_E690_35E0,
    0xCB00_C391_BB52_283C,
    0xA32E_531B_8B65_D088,
    0x4EF9_0DA2_9748_6471,
    0xD8AC_DEA9_46EF_1938,
    0x3F34_9CE3_3F76_FAA8,
    0x1D4F_0BC7_C7BB_DCF9,
    0x3159_B4CD_4BE0_518A,
    0x6473_78D9_C97E_9FC8,
    0xC3EB_D334_83AC_C5EA,
    0xEB63_13FA_FFA0_81C5,
    0x49DA_F0B7_51DD_0D17,
    0x9E68_D429_2655_16D3,
    0xFCA1_477D_58BE_162B,
    0xCE31_D07A_D1B8_F88F,
    0x2804_1695_8F3A_CB45,
    0x7E40_4BBB_CAFB_D7AF,
];
const PRIME_32: u64 = 0x9E37_79B1;
const PRIME_64: u64 = 0x9E37_79B1_85EB_CA87;
const START: Lanes = [
    0xC2B2_AE3D,
    PRIME_64,
    0xC2B2_AE3D_27D4_EB4F,
    0x1656_67B1_9E37_79F9,
    0x85EB_CA77_C2B2_AE63,
    0x85EB_CA77,
    0x27D4_EB2F_1656_67C5,
    PRIME_32,
];

/// The secret's 64 bytes from an offset on.
const fn secret_at(offset: usize) -> Lanes {
    let (mut lanes, mut lane) = ([0; 8], 0);
    while lane < 8 {
        let word = offset / 8 + lane;
        let next = if offset.is_multiple_of(8) { 0 } else { SECRET[word + 1] };
        lanes[lane] = (((next as u128) << 64 | SECRET[word] as u128) >> (offset % 8 * 8)) as u64;
        lane += 1;
    }
    lanes
}

/// What the stripes of a block are mixed with, and what each group adds to the lanes if it is all zeros.
#[repr(align(64))]
struct Keys {
    stripes: [Lanes; 16],
    of_zeros: [Lanes; 16 / GROUP],
}

const fn keys(last_offset: usize) -> Keys {
    let (mut keys, mut word) = (Keys { stripes: [[0; 8]; 16], of_zeros: [[0; 8]; 16 / GROUP] }, 0);
    while word < 16 * 8 {
        let (stripe, lane) = (word / 8, word % 8);
        let key = secret_at(if stripe == 15 { last_offset } else { 8 * stripe })[lane];
        keys.stripes[stripe][lane] = key;
        let sum = &mut keys.of_zeros[stripe / GROUP][lane];
        *sum = sum.wrapping_add((key & 0xFFFF_FFFF) * (key >> 32));
        word += 1;
    }
    keys
}

/// For every block but the last, and for that one.
static KEYS: [Keys; 2] = [keys(120), keys(121)];

fn merge(lanes: Lanes, len: usize) -> u64 {
    let (keys, mut hash) = (const { secret_at(11) }, (len as u64).wrapping_mul(PRIME_64));
    for lane in [0, 2, 4, 6] {
        let product = u128::from(lanes[lane] ^ keys[lane]) * u128::from(lanes[lane + 1] ^ keys[lane + 1]);
        hash = hash.wrapping_add(product as u64 ^ (product >> 64) as u64);
    }
    hash = (hash ^ hash >> 37).wrapping_mul(0x1656_6791_9E37_79F9);
    hash ^ hash >> 32
}

macro_rules! unrolled {
    ($name:ident in [$($value:literal),*] $body:block) => {
        $({
            let $name: usize = $value;
            $body
        })*
    };
}

/// Defines the hash of one or more blocks, where a stripe is `$parts` vectors. It gives each vector to `copy`, with
/// its offset.
macro_rules! hash {
    ($name:ident, $feature:literal, $vector:ty, $parts:literal, [$add:ident, $xor:ident, $or:ident, $multiply:ident,
        $right:ident, $left:ident, $shuffle:ident], $is_zero:expr) => {
        #[target_feature(enable = $feature)]
        fn $name(blocks: &[Block], copy: impl Fn(usize, $vector)) -> u64 {
            type Stripe = [$vector; $parts];
            // SAFETY: the two have one size, and any bits are valid in each.
            let of_lanes = |lanes: Lanes| unsafe { transmute::<Lanes, Stripe>(lanes) };
            // SAFETY: as above.
            let of_bytes = |bytes: [u8; 64]| unsafe { transmute::<[u8; 64], Stripe>(bytes) };
            let (mut lanes, zeros) = (of_lanes(START), of_lanes([0; 8]));
            for (index, block) in blocks.iter().enumerate() {
                let is_last = index + 1 == blocks.len();
                // A word is added to its neighbour's lane, so the words are summed apart and swapped once.
                let (keys, mut words) = (&KEYS[usize::from(is_last)], zeros);
                let groups = block.as_chunks::<64>().0.as_chunks::<GROUP>().0;
                unrolled!(number in [0, 1, 2, 3] {
                    let group = &groups[number];
                    let copy = |stripe: usize, part: usize, data| {
                        copy(1024 * index + 64 * (GROUP * number + stripe) + 64 / $parts * part, data)
                    };
                    let any = || group.iter().flat_map(|stripe| of_bytes(*stripe)).fold(zeros[0], |a, b| $or(a, b));
                    if group[0][..8] == [0; 8] && $is_zero(any()) {
                        for part in 0..$parts {
                            lanes[part] = $add(lanes[part], of_lanes(keys.of_zeros[number])[part]);
                        }
                        for stripe in 0..GROUP {
                            (0..$parts).for_each(|part| copy(stripe, part, zeros[0]));
                        }
                    } else {
                        for (stripe, key) in keys.stripes[number * GROUP..][..GROUP].iter().enumerate() {
                            for part in 0..$parts {
                                let data = of_bytes(group[stripe])[part];
                                copy(stripe, part, data);
                                let mixed = $xor(data, of_lanes(*key)[part]);
                                lanes[part] = $add(lanes[part], $multiply(mixed, $right::<32>(mixed)));
                                words[part] = $add(words[part], data);
                            }
                        }
                    }
                });
                for part in 0..$parts {
                    lanes[part] = $add(lanes[part], $shuffle::<0b01_00_11_10>(words[part]));
                    if !is_last {
                        let (key, prime) =
                            (of_lanes(const { secret_at(128) })[part], of_lanes([PRIME_32; 8])[0]);
                        let mixed = $xor($xor(lanes[part], $right::<47>(lanes[part])), key);
                        let high = $left::<32>($multiply($right::<32>(mixed), prime));
                        lanes[part] = $add($multiply(mixed, prime), high);
                    }
                }
            }
            // SAFETY: as above.
            merge(unsafe { transmute::<Stripe, Lanes>(lanes) }, size_of_val(blocks))
        }
    };
}

hash!(
    with_avx2,
    "avx2",
    __m256i,
    2,
    [
        _mm256_add_epi64,
        _mm256_xor_si256,
        _mm256_or_si256,
        _mm256_mul_epu32,
        _mm256_srli_epi64,
        _mm256_slli_epi64,
        _mm256_shuffle_epi32
    ],
    |any| _mm256_testz_si256(any, any) != 0
);
hash!(
    with_avx512,
    "avx512f",
    __m512i,
    1,
    [
        _mm512_add_epi64,
        _mm512_xor_si512,
        _mm512_or_si512,
        _mm512_mul_epu32,
        _mm512_srli_epi64,
        _mm512_slli_epi64,
        _mm512_shuffle_epi32
    ],
    |any| _mm512_test_epi64_mask(any, any) == 0
);

macro_rules! copying {
    ($name:ident, $feature:literal, $hash:ident, $store:ident, $stream:ident) => {
        /// # Safety
        /// `to` is as long as the blocks.
        #[target_feature(enable = $feature)]
        unsafe fn $name(blocks: &[Block], to: &mut [u8], caching: Caching) -> u64 {
            let (bypasses, to) = (caching.bypasses_at(to), to.as_mut_ptr());
            // SAFETY: the offsets are within the blocks, and so within `to`. Stores past the cache are aligned, and
            // no code touches `to` before the fence in `Caching::settle`.
            unsafe {
                match bypasses {
                    true => $hash(blocks, move |at, data| $stream(to.add(at).cast(), data)),
                    false => $hash(blocks, move |at, data| $store(to.add(at).cast(), data)),
                }
            }
        }
    };
}

copying!(copying_with_avx2, "avx2", with_avx2, _mm256_storeu_si256, _mm256_stream_si256);
copying!(copying_with_avx512, "avx512f", with_avx512, _mm512_storeu_si512, _mm512_stream_si512);

/// Returns `None` unless the bytes are whole blocks and the processor has wide vectors.
#[inline]
pub fn of_blocks(bytes: &[u8]) -> Option<u64> {
    let (blocks @ [_, ..], []) = bytes.as_chunks() else { return None };
    // SAFETY: each is called only where the processor has its instructions.
    unsafe {
        match is_x86_feature_detected!("avx512f") {
            true => Some(with_avx512(blocks, |_, _| ())),
            false => is_x86_feature_detected!("avx2").then(|| with_avx2(blocks, |_, _| ())),
        }
    }
}

/// Like [`of_blocks`], and copies them to a place of their length unless it returns `None`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn of_copied_blocks(from: &[u8], to: &mut [u8], caching: Caching) -> Option<u64> {
    assert_eq!(from.len(), to.len());
    let (blocks @ [_, ..], []) = from.as_chunks() else { return None };
    // SAFETY: each is called only where the processor has its instructions, and the lengths are equal.
    unsafe {
        match is_x86_feature_detected!("avx512f") {
            true => Some(copying_with_avx512(blocks, to, caching)),
            false => is_x86_feature_detected!("avx2").then(|| copying_with_avx2(blocks, to, caching)),
        }
    }
}

#[cfg(test)]
mod tests {
    use twox_hash::XxHash3_64;

    use super::*;
    use crate::os::Buffer;

    fn agrees(bytes: &[u8]) {
        let (expected, blocks) = (XxHash3_64::oneshot(bytes), bytes.as_chunks().0);
        assert_eq!(crate::page::checksum(bytes), expected as u32);
        let copies = |copy: unsafe fn(&[Block], &mut [u8], Caching) -> u64| {
            for (at, caching) in [(64, Caching::Bypass), (8, Caching::Bypass), (1, Caching::Keep)] {
                let mut to = Buffer::zeroed(bytes.len() + 128).unwrap();
                to.fill(0xEE);
                // SAFETY: the lengths are equal, and the caller has checked for the instructions.
                assert_eq!(unsafe { copy(blocks, &mut to[at..][..bytes.len()], caching) }, expected);
                Caching::settle();
                assert!(*to == [&[0xEE; 128][..at], bytes, &[0xEE; 128][at..]].concat());
            }
        };
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has its instructions.
            assert_eq!(unsafe { with_avx2(blocks, |_, _| ()) }, expected);
            copies(copying_with_avx2);
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: as above.
            assert_eq!(unsafe { with_avx512(blocks, |_, _| ()) }, expected);
            copies(copying_with_avx512);
        }
    }

    #[test]
    fn whole_blocks_hash_as_the_specification_says_wherever_their_zeros_lie() {
        let mut random = fastrand::Rng::with_seed(1);
        for blocks in [1, 2, 3, 4, 4, 4, 8, 64].repeat(20) {
            let mut bytes = vec![0; 1024 * blocks + 1];
            random.fill(&mut bytes);
            agrees(&bytes[1..]);
            let start = random.usize(..bytes.len());
            let end = random.usize(start..=bytes.len());
            bytes[start..end].fill(0);
            agrees(&bytes[1..]);
        }
    }

    #[test]
    fn no_byte_among_zeros_is_passed_over() {
        for at in 0..2048 {
            let mut bytes = [0; 2048];
            bytes[at] = 1 << (at % 8);
            agrees(&bytes);
        }
    }
}
