//! The catalog: a tree from the names of tables to their records.

use super::lookup::Found;
use crate::error::{Error, Field, Result};
use crate::page::{CodecNames, Layout};
use crate::store::catalog_entry;
use crate::tree::{Pages, Tree};

/// The longest name. With its record it fits a leaf at any page size.
pub const MAX_NAME: usize = 1900;

/// The longest name that leaves room in a leaf for the names of codecs too.
const MAX_NAME_WITH_CODECS: usize = 1824;

/// Returns as much of a layout as the catalog can hold under this name.
pub fn storable(name: &[u8], layout: &Layout) -> Layout {
    if name.len() <= MAX_NAME_WITH_CODECS { *layout } else { Layout { codecs: CodecNames::NONE, ..*layout } }
}

#[inline]
pub fn check_name(name: &[u8]) -> Result<()> {
    Error::check_size(Field::TableName, name.len(), MAX_NAME)
}

/// Looks up a table. A writer must not have it open, since the catalog then holds an outdated record.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn find<'t>(catalog: Tree<'t>, pages: &'t Pages, name: &[u8]) -> Result<Option<Found<'t>>> {
    check_name(name)?;
    let Some((cell, leaf)) = catalog.find(name)? else { return Ok(None) };
    let (name, record) = catalog_entry(Some(cell), leaf)?;
    Ok(Some(Found::stored(pages, Some(name), record)))
}
