//! Keys on the command line, which `mdbx-admin scan` and `mdbx-dump` read alike.

use std::ffi::OsStr;

use super::Type;

/// What a key on the command line is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Key,
    Prefix,
    From,
    To,
}

impl Role {
    /// Returns the message that refuses `text` in this role.
    pub fn refusal(self, text: &OsStr, problem: &str) -> String {
        let flag = match self {
            Role::Key => "--key",
            Role::Prefix => "--prefix",
            Role::From => "--from",
            Role::To => "--to",
        };
        format!("{flag} {}: {problem}", text.display())
    }
}

/// Reads the keys of one table.
pub struct KeyReader {
    pub key_type: Type,
    /// The width of every key, if the table is in integer order. That order cannot place a key of another width.
    pub integer_width: Option<usize>,
}

impl KeyReader {
    /// Returns the bytes that `text` spells. An error names the type.
    pub fn read(&self, text: &OsStr, role: Role) -> Result<Vec<u8>, String> {
        let key_type = &self.key_type;
        let bytes = if role == Role::Key { key_type.parse(text) } else { key_type.parse_prefix(text) };
        self.check_width(bytes.map_err(|problem| format!("not a key of type {key_type}: {problem}"))?, role)
    }

    pub fn check_width(&self, bytes: Vec<u8>, role: Role) -> Result<Vec<u8>, String> {
        match self.integer_width {
            Some(width) if bytes.len() > width || bytes.len() < width && role != Role::Prefix => {
                Err(format!(
                    "the keys are integers of {width} bytes, such as u{}le, and this one has {}",
                    8 * width,
                    bytes.len()
                ))
            }
            _ => Ok(bytes),
        }
    }
}
