//! The table or the snapshot that a name on the command line stands for.

use mdbx_store::Result;
use mdbx_store::dump::escape_name;

/// Returns exactly this name if it exists, or else the one that is printed so. `list` gives the names that exist.
pub fn resolve<N: AsRef<[u8]>>(typed: &[u8], list: impl FnOnce() -> Result<Vec<N>>) -> Vec<u8> {
    // If the names cannot be listed, using the name as it is typed reports why.
    let names = if typed.contains(&b'\\') { list().unwrap_or_default() } else { Vec::new() };
    let names = || names.iter().map(N::as_ref);
    let found =
        names().find(|name| *name == typed).or_else(|| names().find(|name| *escape_name(name) == *typed));
    found.unwrap_or(typed).to_vec()
}
