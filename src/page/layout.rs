//! The options that a table is created with and keeps.

use std::fmt;

use super::CodecNames;
use super::bytes::copy_short;
use crate::error::{Error, Field, Result};

/// The stored kind of an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OrderKind {
    /// From the first byte to the last.
    #[default]
    Bytes = 0,
    /// From the last byte to the first.
    Reversed = 1,
    /// Little-endian, all of 4 or all of 8 bytes.
    Integer = 2,
}

impl OrderKind {
    pub(super) fn from_code(code: u8) -> Option<OrderKind> {
        [OrderKind::Bytes, OrderKind::Reversed, OrderKind::Integer].get(usize::from(code)).copied()
    }
}

/// The name of a custom order, which overrides the [`OrderKind`]. Empty if there is none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct OrderName(pub(super) [u8; OrderName::MAX]);

impl OrderName {
    /// The bytes of the longest name.
    pub const MAX: usize = 32;

    /// Fails for a name that is empty, too long or holds a NUL.
    #[inline]
    pub fn new(name: &str) -> Result<OrderName> {
        Error::check_size(Field::OrderName, name.len(), OrderName::MAX)?;
        if name.is_empty() || name.bytes().fold(false, |has_nul, byte| has_nul | (byte == 0)) {
            return Err(Error::invalid("the name of a custom order must not be empty or hold a NUL"));
        }
        let mut padded = [0; OrderName::MAX];
        copy_short(&mut padded[..name.len()], name.as_bytes());
        Ok(OrderName(padded))
    }

    /// Whether there is a custom order.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.0[0] != 0
    }
}

impl fmt::Display for OrderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

impl fmt::Debug for OrderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// All that a table stores about itself, apart from its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Sorted duplicates.
    pub multi: bool,
    /// The duplicates of one key all have one length.
    pub fixed_width: bool,
    /// Branches hold keys that were inserted, never shortened ones.
    pub whole_separators: bool,
    /// Values start at a multiple of `1 << align_shift`.
    pub align_shift: u8,
    /// The order of keys, unless a custom one is named.
    pub key_order: OrderKind,
    /// The order of duplicates, unless a custom one is named.
    pub value_order: OrderKind,
    /// The custom order of keys, if any.
    pub custom_key_order: OrderName,
    /// The custom order of duplicates, if any.
    pub custom_value_order: OrderName,
    /// The names of the codecs that it was created with.
    pub codecs: CodecNames,
}

impl Layout {
    /// The largest alignment of values.
    pub const MAX_ALIGN: usize = 64;

    /// What follows from it for the pages.
    #[inline]
    pub fn shape(&self) -> Shape {
        let whole =
            |kind, custom: &OrderName| self.whole_separators || kind != OrderKind::Bytes || custom.is_set();
        Shape {
            multi: self.multi,
            reversed: self.key_order != OrderKind::Bytes,
            whole_keys: whole(self.key_order, &self.custom_key_order),
            whole_values: whole(self.value_order, &self.custom_value_order),
            align_mask: (1 << self.align_shift) - 1,
        }
    }
}

/// The part of a [`Layout`] that decides how pages are read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub multi: bool,
    /// Prefixes and key heads are taken from the ends of keys.
    pub reversed: bool,
    pub whole_keys: bool,
    pub whole_values: bool,
    /// The alignment less one.
    pub align_mask: u8,
}

impl Shape {
    #[inline]
    pub(super) fn round_up(self, len: usize) -> usize {
        (len + usize::from(self.align_mask)) & !usize::from(self.align_mask)
    }

    /// The bytes of a leaf cell. An aligned one ends in padding whose last byte gives its length.
    #[inline]
    pub(super) fn cell_len(self, key_len: usize, payload_len: usize) -> usize {
        if self.align_mask == 0 {
            key_len + payload_len
        } else {
            self.round_up(key_len) + self.round_up(payload_len + 1)
        }
    }
}
