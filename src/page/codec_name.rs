//! The names of a table's codecs, as the table stores them.

use std::fmt;
use std::str::FromStr;

use super::bytes::{put, take};
use crate::error::{Error, Result};

/// The name of an encoding, which a table stores so that it is not opened with another. See [`Codec`](crate::Codec).
///
/// ```
/// use mdbx_store::codec::{Codec, CodecName, Str};
///
/// assert_eq!(<(Str, Option<u64>)>::CODEC_NAME.as_str(), Some("(str,option(u64))"));
/// assert_eq!(CodecName::wrap("lz4", Str::CODEC_NAME).as_str(), Some("lz4(str)"));
/// assert_eq!(CodecName::wrap("lz4", CodecName::NONE), CodecName::NONE);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodecName([u8; CodecName::MAX]);

/// The rule that [`CodecName::checked`] applies.
const RULE: &str = "a codec's name is 1 to 48 printable ASCII characters, without spaces";

impl CodecName {
    /// The bytes of the longest name.
    pub const MAX: usize = 48;

    /// No name. A codec without one opens any table, and any codec opens a table without one.
    pub const NONE: CodecName = CodecName([0; CodecName::MAX]);

    /// The name of the `Bytes` codec, which counts only as a part of another name.
    pub(crate) const BYTES: CodecName = CodecName::new("bytes");

    /// A name of 1 to 48 printable ASCII characters, without spaces.
    ///
    /// # Panics
    ///
    /// On any other text, which in a constant is a compile error. Use `parse` for text that is not a constant.
    pub const fn new(name: &str) -> CodecName {
        CodecName::checked(name.as_bytes()).expect(RULE)
    }

    /// Returns `outer(inner)`, for a codec that wraps another. If `inner` is [`NONE`](Self::NONE), so is the result.
    ///
    /// # Panics
    ///
    /// If `outer` is not a name that [`new`](Self::new) takes.
    pub const fn wrap(outer: &str, inner: CodecName) -> CodecName {
        CodecName::new(outer).of(&[inner])
    }

    /// Returns this name followed by `parts`, in parentheses and with commas between them. A part without a name gives no name.
    pub(crate) const fn of(self, parts: &[CodecName]) -> CodecName {
        let (mut text, mut index) = (Composer::new().push(self.bytes()), 0);
        while index < parts.len() {
            if !parts[index].is_set() {
                return CodecName::NONE;
            }
            text = text.push(if index == 0 { b"(" } else { b"," }).push(parts[index].bytes());
            index += 1;
        }
        text.push(b")").finish()
    }

    /// Returns `[u8;len]`.
    pub(crate) const fn of_array(len: usize) -> CodecName {
        let mut text = Composer::new().push(b"[u8;");
        let mut unit = if len == 0 { 1 } else { 10usize.pow(len.ilog10()) };
        while unit > 0 {
            text = text.push(&[b'0' + (len / unit % 10) as u8]);
            unit /= 10;
        }
        text.push(b"]").finish()
    }

    const fn checked(name: &[u8]) -> Option<CodecName> {
        let mut index = 0;
        while index < name.len() && name[index].is_ascii_graphic() {
            index += 1;
        }
        let is_valid = index == name.len() && matches!(index, 1..=CodecName::MAX);
        if is_valid { Some(Composer::new().push(name).finish()) } else { None }
    }

    /// The name, or `None` for [`NONE`](Self::NONE).
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.bytes()).ok().filter(|name| !name.is_empty())
    }

    const fn bytes(&self) -> &[u8] {
        let mut len = 0;
        while len < CodecName::MAX && self.0[len] != 0 {
            len += 1;
        }
        self.0.split_at(len).0
    }

    #[inline]
    const fn is_set(&self) -> bool {
        self.0[0] != 0
    }

    /// Whether both are names, and differ.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn conflicts_with(&self, other: &CodecName) -> bool {
        self.is_set() && other.is_set() && self != other
    }

    /// Returns what a table stores for a key or a value of this codec. Plain bytes say nothing of what they hold.
    const fn as_stored(self) -> CodecName {
        if matches!(self, CodecName::BYTES) { CodecName::NONE } else { self }
    }
}

impl Default for CodecName {
    fn default() -> CodecName {
        CodecName::NONE
    }
}

impl FromStr for CodecName {
    type Err = Error;

    fn from_str(name: &str) -> Result<CodecName> {
        CodecName::checked(name.as_bytes()).ok_or_else(|| Error::invalid(RULE))
    }
}

impl fmt::Display for CodecName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self.bytes()))
    }
}

impl fmt::Debug for CodecName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.bytes().escape_ascii())
    }
}

/// Joins text into a name at compile time. If it is too long, a hash of all of it takes the place of its end.
struct Composer {
    name: CodecName,
    len: usize,
    /// The 32-bit FNV-1a hash of the text.
    hash: u32,
}

impl Composer {
    const fn new() -> Composer {
        Composer { name: CodecName::NONE, len: 0, hash: 0x811c_9dc5 }
    }

    const fn push(mut self, mut text: &[u8]) -> Composer {
        while let [byte, rest @ ..] = text {
            if self.len < CodecName::MAX {
                self.name.0[self.len] = *byte;
            }
            self.hash = (self.hash ^ *byte as u32).wrapping_mul(0x0100_0193);
            (self.len, text) = (self.len + 1, rest);
        }
        self
    }

    const fn finish(mut self) -> CodecName {
        if self.len > CodecName::MAX {
            let mut digit = 0;
            while digit < 8 {
                self.name.0[CodecName::MAX - 1 - digit] =
                    b"0123456789abcdef"[(self.hash >> (4 * digit) & 15) as usize];
                digit += 1;
            }
            self.name.0[CodecName::MAX - 9] = b'#';
        }
        self.name
    }
}

/// The names of a table's two codecs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodecNames {
    /// That of its keys.
    pub key: CodecName,
    /// That of its values.
    pub value: CodecName,
}

impl CodecNames {
    pub(crate) const LEN: usize = 2 * CodecName::MAX;
    pub(crate) const NONE: CodecNames = CodecNames { key: CodecName::NONE, value: CodecName::NONE };

    /// Returns what a table of these codecs stores.
    pub(crate) const fn new(key: CodecName, value: CodecName) -> CodecNames {
        CodecNames { key: key.as_stored(), value: value.as_stored() }
    }

    /// Whether either codec has a name.
    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.key.is_set() || self.value.is_set()
    }

    #[inline]
    pub(super) fn encode(&self, out: &mut &mut [u8]) {
        put(out, self.key.0);
        put(out, self.value.0);
    }

    #[inline]
    pub(super) fn take(bytes: &mut &[u8]) -> Option<CodecNames> {
        Some(CodecNames { key: CodecName(take(bytes)?), value: CodecName(take(bytes)?) })
    }
}
