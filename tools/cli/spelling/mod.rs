//! Keys and values as people read and write them. docs/tools.md has the table of spellings.
//!
//! The name of a table's codec gives a [`Type`]. `print` spells stored bytes in that type, and `parse` reads a spelling
//! back as exactly those bytes. `scalar` has the numbers, `bool` and `char`. `key` reads the keys that flags give.

mod key;
mod parse;
mod print;
mod scalar;

use std::fmt;
use std::str::FromStr;

pub use key::{KeyReader, Role};
use mdbx_store::codec::CodecName;
use scalar::Scalar;

/// How to spell the keys or the values of a table.
#[derive(Clone)]
pub enum Type {
    /// Text where the bytes are plain text, and otherwise `0x` and hex digits.
    Bytes,
    /// Always hex digits.
    Hex,
    /// Always text, with `\xx` for a byte that is none.
    Text,
    Str,
    Json,
    Unit,
    Array(usize),
    Scalar(Scalar),
    Option(Box<Type>),
    /// The leading parts, and the last.
    Tuple(Vec<Type>, Box<Type>),
}

impl Type {
    /// The type of a codec. One that has no name, or whose bytes only its program can read, gives `Bytes`.
    pub fn of(codec: CodecName) -> Type {
        codec.as_str().and_then(|name| Type::named(name, &|_| Some(Type::Bytes))).unwrap_or(Type::Bytes)
    }

    /// `unknown` gives the type of any other name, where that takes all the remaining bytes.
    fn named(name: &str, unknown: &dyn Fn(&str) -> Option<Type>) -> Option<Type> {
        if let Some(inner) = inside(name, "option(") {
            return Some(Type::Option(Type::named(inner, unknown)?.into()));
        }
        if let Some(len) = name.strip_prefix("[u8;").and_then(|rest| rest.strip_suffix(']')) {
            return len.parse().ok().map(Type::Array);
        }
        match (name, inside(name, "(")) {
            ("bytes", _) => Some(Type::Bytes),
            ("str", _) => Some(Type::Str),
            ("json", _) => Some(Type::Json),
            ("()", _) => Some(Type::Unit),
            (_, Some(mut rest)) => {
                let mut leading = Vec::new();
                while let (part, Some(more)) = split_part(rest) {
                    leading.push(Type::named(part, &|_| None).filter(Type::marks_its_end)?);
                    rest = more;
                }
                let last = Type::named(rest, unknown).filter(|_| !leading.is_empty())?;
                Some(Type::Tuple(leading, last.into()))
            }
            (_, None) => Scalar::named(name).map(Type::Scalar).or_else(|| unknown(name)),
        }
    }

    /// Whether it can be a leading part of a tuple.
    fn marks_its_end(&self) -> bool {
        match self {
            Type::Bytes | Type::Str | Type::Unit | Type::Array(_) | Type::Scalar(_) => true,
            Type::Option(inner) => inner.marks_its_end(),
            Type::Hex | Type::Text | Type::Json | Type::Tuple(..) => false,
        }
    }
}

/// Writes a type as the command line gives it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Bytes => f.write_str("bytes"),
            Type::Hex => f.write_str("hex"),
            Type::Text => f.write_str("text"),
            Type::Str => f.write_str("str"),
            Type::Json => f.write_str("json"),
            Type::Unit => f.write_str("()"),
            Type::Array(len) => write!(f, "[u8;{len}]"),
            Type::Scalar(scalar) => write!(f, "{}", scalar.name),
            Type::Option(inner) => write!(f, "option({inner})"),
            Type::Tuple(leading, last) => {
                f.write_str("(")?;
                leading.iter().try_for_each(|part| write!(f, "{part},"))?;
                write!(f, "{last})")
            }
        }
    }
}

/// Reads a type from the command line.
impl FromStr for Type {
    type Err = String;

    fn from_str(name: &str) -> Result<Type, String> {
        match &*name.replace(' ', "") {
            "hex" => Ok(Type::Hex),
            "text" => Ok(Type::Text),
            name => Type::named(name, &|_| None).ok_or_else(|| {
                "give hex, text, or a codec's name such as u64, str, json or (str,u32le)".into()
            }),
        }
    }
}

/// Where an item stands, which decides how it is stored and whether text needs quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// It is the whole key or value.
    Alone,
    /// It is inside another item, and has all the remaining bytes.
    Last,
    /// It is inside another item, and marks its own end.
    Leading,
}

impl Place {
    /// The place of what an option in this place holds.
    fn within(self) -> Place {
        if self == Place::Leading { Place::Leading } else { Place::Last }
    }
}

/// What starts the spelling of bytes that are not of their type.
const RAW: &str = "raw(";

/// Returns what lies between `opening` and a final parenthesis.
fn inside<'t>(text: &'t str, opening: &str) -> Option<&'t str> {
    text.strip_prefix(opening)?.strip_suffix(')')
}

/// Splits at the first comma that is outside quotes and parentheses.
fn split_part(text: &str) -> (&str, Option<&str>) {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if is_quoted => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' if depth == 0 => return (&text[..at], Some(&text[at + 1..])),
            _ => {}
        }
    }
    (text, None)
}
