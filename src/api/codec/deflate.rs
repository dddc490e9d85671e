//! The stored encoding of a compressed value, which `docs/codecs.md` specifies.

use std::cell::Cell;
use std::io;
use std::thread::LocalKey;

use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

use crate::error::{Error, Result};

/// The first byte of a value.
const AS_IT_IS: u8 = 0;
const DEFLATED: u8 = 1;
const WITH_DICTIONARY: u8 = 2;

const LEVEL: i32 = 6;
const WINDOW_BITS: u8 = 15;
/// No DEFLATE stream gives more bytes than this for each of its own.
const HIGHEST_RATIO: usize = 1032;

// Making either state costs more than a small value does, so each thread keeps them. They take about 400 KiB.
thread_local! {
    static DEFLATE: Cell<Option<Deflate>> = const { Cell::new(None) };
    static INFLATE: Cell<Option<Inflate>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// The part of the dictionary that a stream can reach.
    dictionary: &'static [u8],
    max_len: u32,
}

impl Settings {
    pub fn new(dictionary: &'static [u8], max_len: u32) -> Settings {
        Settings { dictionary: &dictionary[dictionary.len().saturating_sub(1 << WINDOW_BITS)..], max_len }
    }

    /// Returns the bytes to store, which are known to read back.
    pub fn compress(self, plain: &[u8]) -> Result<Vec<u8>> {
        self.check_len(plain.len() as u64)?;
        let dictionary_sum = crc32fast::hash(self.dictionary);
        let mut stored = vec![if self.dictionary.is_empty() { DEFLATED } else { WITH_DICTIONARY }];
        stored.extend(checksum(dictionary_sum, plain));
        let as_it_is = stored.len() + plain.len();
        if !self.dictionary.is_empty() {
            stored.extend(dictionary_id(dictionary_sum));
        }
        write_len(plain.len(), &mut stored);

        // The stream gets no more room than would be a gain.
        let header = stored.len();
        zero_extend(&mut stored, as_it_is.max(header))?;
        match deflate(plain, self.dictionary, &mut stored[header..]).filter(|len| header + len < as_it_is) {
            Some(len) => stored.truncate(header + len),
            None => {
                stored.clear();
                stored.push(AS_IT_IS);
                stored.extend(checksum(0, plain));
                stored.extend_from_slice(plain);
                return Ok(stored);
            }
        }
        if self.decompress(&stored)? != plain {
            return Err(Error::codec("the value would not read back after compression"));
        }
        Ok(stored)
    }

    pub fn decompress(self, mut stored: &[u8]) -> Result<Vec<u8>> {
        let ([form], expected) = (take(&mut stored)?, take(&mut stored)?);
        let (plain, dictionary_sum) = match form {
            AS_IT_IS => {
                self.check_len(stored.len() as u64)?;
                (stored.to_vec(), 0)
            }
            DEFLATED => (self.read_stream(stored, &[])?, 0),
            WITH_DICTIONARY if self.dictionary.is_empty() => {
                return Err(Error::codec(
                    "the value was compressed with a dictionary, and the codec has none",
                ));
            }
            WITH_DICTIONARY => {
                let sum = crc32fast::hash(self.dictionary);
                if take(&mut stored)? != dictionary_id(sum) {
                    return Err(Error::codec("the value was compressed with another dictionary"));
                }
                (self.read_stream(stored, self.dictionary)?, sum)
            }
            _ => return Err(damaged("its first byte is unknown")),
        };
        if checksum(dictionary_sum, &plain) != expected {
            return Err(damaged("its checksum is wrong"));
        }
        Ok(plain)
    }

    /// Reads a length and the stream that follows it. Nothing is allocated for a length that the stream could not have.
    fn read_stream(self, mut stored: &[u8], dictionary: &[u8]) -> Result<Vec<u8>> {
        let len = self.check_len(read_len(&mut stored)?)?;
        if len / HIGHEST_RATIO > stored.len() {
            return Err(damaged("it is too short for its stated length"));
        }
        let mut plain = Vec::new();
        zero_extend(&mut plain, len)?;
        if !inflate(stored, dictionary, &mut plain) {
            return Err(damaged("it is not one DEFLATE stream of the stated length"));
        }
        Ok(plain)
    }

    fn check_len(self, len: u64) -> Result<usize> {
        let limit = self.max_len;
        if len > limit.into() {
            let cause =
                format!("the value has {len} bytes uncompressed, and `Compression::MAX_LEN` is {limit}");
            return Err(Error::codec(cause));
        }
        Ok(len as usize)
    }
}

/// Returns the length of the stream, or `None` if it does not fit in `room`.
fn deflate(plain: &[u8], dictionary: &[u8], room: &mut [u8]) -> Option<usize> {
    let new = || Deflate::new(LEVEL, false, WINDOW_BITS);
    with_state(&DEFLATE, new, |state| {
        state.reset();
        if !dictionary.is_empty() {
            state.set_dictionary(dictionary).ok()?;
        }
        let status = state.compress(plain, room, DeflateFlush::Finish);
        (status == Ok(Status::StreamEnd)).then(|| state.total_out() as usize)
    })
}

/// Returns whether all of `stream` gave exactly as many bytes as `plain` has.
fn inflate(stream: &[u8], dictionary: &[u8], plain: &mut [u8]) -> bool {
    let new = || Inflate::new(false, WINDOW_BITS);
    with_state(&INFLATE, new, |state| {
        state.reset(false);
        (dictionary.is_empty() || state.set_dictionary(dictionary).is_ok())
            && state.decompress(stream, plain, InflateFlush::Finish) == Ok(Status::StreamEnd)
            && (state.total_in(), state.total_out()) == (stream.len() as u64, plain.len() as u64)
    })
}

/// A thread that is ending may have lost its state, and gets a new one for each call.
fn with_state<S, T>(
    kept: &'static LocalKey<Cell<Option<S>>>,
    new: impl FnOnce() -> S,
    work: impl FnOnce(&mut S) -> T,
) -> T {
    let mut state = kept.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
    let result = work(&mut state);
    let _ = kept.try_with(|kept| kept.set(Some(state)));
    result
}

/// The CRC-32 of the dictionary followed by the value. That of no dictionary is 0.
fn checksum(dictionary_sum: u32, plain: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(dictionary_sum);
    hasher.update(plain);
    hasher.finalize().to_le_bytes()
}

/// It tells a wrong dictionary from damage. The checksum catches one that has the same id.
fn dictionary_id(dictionary_sum: u32) -> [u8; 2] {
    (dictionary_sum as u16).to_le_bytes()
}

/// Appends a length as LEB128.
fn write_len(mut len: usize, stored: &mut Vec<u8>) {
    while len >= 0x80 {
        stored.push(len as u8 | 0x80);
        len >>= 7;
    }
    stored.push(len as u8);
}

fn read_len(stored: &mut &[u8]) -> Result<u64> {
    let mut len = 0;
    for shift in (0..u32::BITS).step_by(7) {
        let [byte] = take(stored)?;
        len |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(len);
        }
    }
    Err(damaged("its length has over five bytes"))
}

fn take<const N: usize>(stored: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = stored.split_first_chunk().ok_or_else(|| damaged("it is cut short"))?;
    *stored = rest;
    Ok(*taken)
}

/// Lengthens `bytes` to `len`, or fails if there is no memory for that.
fn zero_extend(bytes: &mut Vec<u8>, len: usize) -> Result<()> {
    bytes.try_reserve_exact(len - bytes.len()).map_err(|_| io::Error::from(io::ErrorKind::OutOfMemory))?;
    bytes.resize(len, 0);
    Ok(())
}

#[cold]
fn damaged(problem: &str) -> Error {
    Error::codec(format!("the value is damaged, or was not written by `Compressed`: {problem}"))
}
