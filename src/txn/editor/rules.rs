//! The sizes and widths that a table demands of its entries.

use super::Editor;
use crate::error::{Error, ErrorKind, Field, Result};
use crate::page::{Layout, OrderKind, PageSize};
use crate::tree::{Hit, Path};

impl Editor<'_> {
    /// Checks an entry that is to go where a search for it ended. Returns the stored bytes of an equal key, if
    /// they may differ.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn check_entry(
        &self,
        path: &Path,
        hit: Hit,
        key: &[u8],
        len: usize,
    ) -> Result<Option<Vec<u8>>> {
        self.check_sizes(key, len)?;
        let (layout, is_custom) = (self.layout(), self.view().orders().keys.is_custom());
        let has_rules = layout.key_order == OrderKind::Integer
            || layout.value_order == OrderKind::Integer
            || layout.fixed_width;
        let stored = if has_rules || is_custom { self.check_widths(path, hit, key, len)? } else { None };
        if is_custom && hit == Hit::Entry && !layout.multi {
            // The key keeps its bytes, and they decide whether the value overflows.
            return Ok(self.view().entry_near(path)?.map(|(key, _)| key.to_vec()));
        }
        Ok(stored)
    }

    #[inline]
    pub(super) fn check_sizes(&self, key: &[u8], value_len: usize) -> Result<()> {
        check_sizes(self.layout(), self.size(), key, value_len)
    }

    /// Checks what depends on the entries that are there. Returns the stored bytes of an equal key if they differ.
    #[inline(never)]
    fn check_widths(&self, path: &Path, hit: Hit, key: &[u8], value_len: usize) -> Result<Option<Vec<u8>>> {
        let (layout, tree) = (self.layout(), self.view());
        let near = tree.entry_near(path)?;
        if layout.key_order == OrderKind::Integer {
            check_integer(Field::Key, key.len(), near.map(|(key, _)| key.len()))?;
        }
        if !layout.multi {
            return Ok(None);
        }
        let same_key = match hit {
            Hit::Nothing if path.is_inside(&tree)? => None,
            Hit::Nothing => tree.first_duplicate(key)?,
            Hit::Key | Hit::Entry => near,
        };
        check_duplicate_width(layout, value_len, same_key.map(|(_, value)| value.len()))?;
        let stored = same_key.map(|(stored, _)| stored).filter(|&stored| stored != key);
        stored.map(|stored| self.check_sizes(stored, value_len).map(|()| stored.to_vec())).transpose()
    }
}

#[inline]
pub(super) fn check_sizes(layout: &Layout, size: PageSize, key: &[u8], value_len: usize) -> Result<()> {
    let max_key = size.max_key();
    Error::check_size(Field::Key, key.len(), max_key)?;
    if !layout.multi {
        return Error::check_size(Field::Value, value_len, PageSize::MAX_VALUE);
    }
    Error::check_size(Field::Duplicate, key.len() + value_len, max_key)?;
    if value_len & ((1 << layout.align_shift) - 1) != 0 {
        return Err(wrong_width(
            Field::Value,
            value_len,
            format!("a multiple of {}", 1 << layout.align_shift),
        ));
    }
    Ok(())
}

/// `others` is the width of the key's other duplicates, if it has any.
pub(super) fn check_duplicate_width(layout: &Layout, len: usize, others: Option<usize>) -> Result<()> {
    match others {
        _ if layout.value_order == OrderKind::Integer => check_integer(Field::Value, len, others),
        Some(width) if layout.fixed_width && width != len => {
            Err(wrong_width(Field::Value, len, width.to_string()))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_integer(field: Field, len: usize, others: Option<usize>) -> Result<()> {
    match others {
        Some(width) if width != len => Err(wrong_width(field, len, width.to_string())),
        None if len != 4 && len != 8 => Err(wrong_width(field, len, "4 or 8".into())),
        _ => Ok(()),
    }
}

#[cold]
fn wrong_width(field: Field, size: usize, expected: String) -> Error {
    ErrorKind::WrongWidth { field, size: size as u64, expected }.into()
}
