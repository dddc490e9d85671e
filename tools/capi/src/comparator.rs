//! C comparators as the engine takes them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use mdbx_store::raw::Compare;
use parking_lot::Mutex;

use crate::abi::{MDB_cmp_func, MDB_val};

/// The one closure for a function. It is never freed, but a program has only so many functions.
///
/// # Safety
/// `function` must be safe to call with any two values, for as long as a handle has it.
pub unsafe fn intern(function: MDB_cmp_func) -> &'static Compare {
    static KNOWN: Mutex<BTreeMap<usize, &'static Compare>> = Mutex::new(BTreeMap::new());
    let compare = move |a: &[u8], b: &[u8]| {
        // SAFETY: the caller vouched for the function, and both values are live.
        let ordering = unsafe { function(&MDB_val::of(a), &MDB_val::of(b)) }.cmp(&0);
        // `mdb_load -a` calls everything greater, even a key beside itself, which would split its duplicates.
        if ordering.is_gt() && a == b { Ordering::Equal } else { ordering }
    };
    *KNOWN.lock().entry(function as usize).or_insert_with(|| Box::leak(Box::new(compare)))
}
