//! The concise form of `mdbx_dump -c`: a further duplicate has a second leading space, and no key before it.
//!
//! No header word announces it, and with `-p` a key that starts with a space looks the same. Only the order of the
//! entries tells the two apart.

use super::encoding::Encoding;
use crate::dump::flags::{Collation, TableFlags};

pub(super) const AMBIGUOUS: &str = "a second leading space may mark a further duplicate (`mdbx_dump -c`) or start \
    a key, and the order does not tell which; dump again without -p, or write a key's space as \\20";

/// What a line with two leading spaces is.
pub(super) enum Reading {
    Key,
    Duplicate,
}

/// `rest` is what follows the second space, `key` the whole line read as a key, and `last` the pair before it.
pub(super) fn read(
    flags: TableFlags,
    encoding: Encoding,
    (last_key, last_value): (&[u8], &[u8]),
    key: &[u8],
    rest: &[u8],
) -> Option<Reading> {
    if encoding == Encoding::Hex {
        // White space may follow the digits of an empty key. An empty duplicate is never a further one.
        return Some(if rest.is_empty() { Reading::Key } else { Reading::Duplicate });
    }
    let follows = |order: Collation, last: &[u8], next: &[u8]| {
        (order != Collation::Integer || last.len() == next.len()).then(|| order.compare(last, next))
    };
    let may_be_key = follows(flags.keys(), last_key, key).is_some_and(|order| order.is_le());
    let may_be_duplicate = follows(flags.duplicates()?, last_value, rest).is_some_and(|order| order.is_lt());
    match (may_be_key, may_be_duplicate) {
        (true, false) => Some(Reading::Key),
        (false, true) => Some(Reading::Duplicate),
        _ => None,
    }
}
