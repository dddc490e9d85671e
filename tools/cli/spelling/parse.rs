//! From a spelling to stored bytes. An error says what was expected.

use std::ffi::OsStr;

use mdbx_store::codec::{Bytes, Part, Scratch};
use mdbx_store::dump::Encoding;

use super::{Place, RAW, Type, inside, split_part};

type Parsed = Result<Vec<u8>, String>;

impl Type {
    /// Returns the bytes of a whole key or value.
    pub fn parse(&self, text: &OsStr) -> Parsed {
        self.parse_argument(text, false)
    }

    /// Returns the bytes that start every key with this prefix. It may be the first parts of a tuple, or the first bytes of an array.
    pub fn parse_prefix(&self, text: &OsStr) -> Parsed {
        self.parse_argument(text, true)
    }

    fn parse_argument(&self, argument: &OsStr, is_prefix: bool) -> Parsed {
        match (self, argument.to_str()) {
            (Type::Text, _) => Encoding::Printable
                .decode(argument.as_encoded_bytes())
                .map_err(|_| "write a backslash as \\\\, and any byte as \\ and two hex digits".into()),
            (Type::Bytes, None) => Ok(argument.as_encoded_bytes().to_vec()),
            (_, None) => Err("it is not UTF-8".into()),
            (_, Some(text)) if let Some(digits) = inside(text, RAW) => hex(digits),
            (_, Some(text)) => self.item(text, Place::Alone, is_prefix),
        }
    }

    fn item(&self, text: &str, place: Place, is_prefix: bool) -> Parsed {
        let text = if place == Place::Alone { text } else { text.trim() };
        match self {
            Type::Hex => hex(text),
            Type::Bytes if text.starts_with("0x") => stored(hex(text)?, place),
            Type::Bytes | Type::Str | Type::Text => stored(unquote(text)?.into_bytes(), place),
            Type::Json if is_prefix => Ok(text.into()),
            Type::Json => match serde_json::from_str::<serde_json::Value>(text) {
                Ok(_) => Ok(text.into()),
                Err(error) => Err(format!("expected JSON: {error}")),
            },
            Type::Unit if matches!(text, "" | "()") => Ok(Vec::new()),
            Type::Unit => Err("expected ()".into()),
            Type::Array(len) => match hex(text)? {
                bytes if bytes.len() == *len || is_prefix && bytes.len() < *len => Ok(bytes),
                bytes => Err(format!("expected {len} bytes, not {}", bytes.len())),
            },
            Type::Scalar(scalar) => {
                (scalar.parse)(text).ok_or_else(|| format!("expected {}", scalar.expected))
            }
            Type::Option(_) if text == "None" => Ok(vec![0]),
            Type::Option(inner) => {
                let text = inside(text, "Some(").ok_or("expected None or Some(...)")?;
                Ok([vec![1], inner.item(text, place.within(), is_prefix)?].concat())
            }
            Type::Tuple(leading, last) => {
                let (mut rest, mut bytes) = (Some(inside(text, "(").unwrap_or(text)), Vec::new());
                for (index, part) in leading.iter().chain([&**last]).enumerate() {
                    let Some(text) = rest.filter(|text| !text.trim().is_empty()) else {
                        let problem = || format!("expected {} parts, not {index}", leading.len() + 1);
                        return if is_prefix { Ok(bytes) } else { Err(problem()) };
                    };
                    let parsed = if index < leading.len() {
                        let first;
                        (first, rest) = split_part(text);
                        part.item(first, Place::Leading, false)
                    } else {
                        part.item(text, Place::Last, is_prefix)
                    };
                    bytes.extend(parsed.map_err(|problem| format!("part {}: {problem}", index + 1))?);
                }
                Ok(bytes)
            }
        }
    }
}

/// Returns a string as it is stored in this place.
fn stored(string: Vec<u8>, place: Place) -> Parsed {
    if place != Place::Leading {
        return Ok(string);
    }
    let mut scratch = Scratch::new();
    Bytes::encode_leading(&&string[..], &mut scratch).map_err(|error| error.to_string())?;
    Ok(scratch.as_bytes().to_vec())
}

fn hex(text: &str) -> Parsed {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    Encoding::Hex.decode(digits.as_bytes()).map_err(|_| "expected pairs of hex digits".into())
}

/// Text that starts with a quote is a JSON string. Any other stands for itself.
pub(super) fn unquote(text: &str) -> Result<String, String> {
    if !text.starts_with('"') {
        return Ok(text.into());
    }
    serde_json::from_str(text).map_err(|error| format!("text in quotes must be a JSON string: {error}"))
}
