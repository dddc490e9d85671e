//! The table that a name on the command line stands for.

use mdbx_store::dump::escape_name;
use mdbx_store::{Result, TableName};

/// The table of exactly this name, or else the one that is printed so. `list` gives the names that exist.
pub fn resolve(typed: &[u8], list: impl FnOnce() -> Result<Vec<TableName>>) -> Vec<u8> {
    // If the tables cannot be listed, using the name as it is typed reports why.
    let names = if typed.contains(&b'\\') { list().unwrap_or_default() } else { Vec::new() };
    let names = || names.iter().map(TableName::as_bytes);
    let found =
        names().find(|name| *name == typed).or_else(|| names().find(|name| *escape_name(name) == *typed));
    found.unwrap_or(typed).to_vec()
}
