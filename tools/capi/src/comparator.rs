//! C comparators, wrapped as the engine takes them.
//!
//! LMDB passes a comparator the caller's own `MDB_val` as its first argument, and OpenLDAP's comparator reads what
//! lies after that structure. The engine deals in slices, so each call records which `MDB_val` its slices stand for.
//! For the same reason the library avoids searching for a stored key or duplicate, which has no `MDB_val`.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ptr;
use std::sync::OnceLock;

use mdbx_store::raw::{Compare, ForkSafeMutex, is_equal};

use crate::abi::{MDB_cmp_func, MDB_val};
use crate::handles::Side;

/// The closures for a function, in a list that is never freed: a program has only so many functions.
struct Known {
    address: usize,
    by_side: [Box<Compare>; 2],
    next: OnceLock<Box<Known>>,
}

static KNOWN: OnceLock<Box<Known>> = OnceLock::new();

thread_local! {
    /// The key and the value of the call that is running.
    static GIVEN: Cell<[Argument; 2]> = const { Cell::new([Argument::NONE; 2]) };
}

/// The one closure for a function and a side.
///
/// # Safety
/// `function` must be safe to call with any two values, for as long as a handle has it.
pub unsafe fn intern(function: MDB_cmp_func, side: Side) -> &'static Compare {
    let closure = |side: Side| -> Box<Compare> {
        Box::new(move |a, b| {
            let (given, first, second) = (GIVEN.get(), MDB_val::of(a), MDB_val::of(b));
            let (own, other) = (given[side as usize], given[1 - side as usize]);
            // SAFETY: the caller vouched for the function, and both values are live.
            let ordering = unsafe { function(own.or(&first), other.or(&second)) }.cmp(&0);
            // `mdb_load -a` calls everything greater, even a key beside itself, which would split its duplicates.
            if is_equal(a, b) { ordering.min(Ordering::Equal) } else { ordering }
        })
    };
    // A child that was forked while a place is being filled would wait for that for ever.
    static FILLING: ForkSafeMutex<()> = ForkSafeMutex::new(());
    let (address, mut place, _filling) = (function as usize, &KNOWN, FILLING.lock());
    loop {
        let known = place.get_or_init(|| {
            Box::new(Known {
                address,
                by_side: [Side::Keys, Side::Values].map(closure),
                next: OnceLock::new(),
            })
        });
        if known.address == address {
            return &*known.by_side[side as usize];
        }
        place = &known.next;
    }
}

/// A caller's `MDB_val`, and the slice that the engine is given for it.
#[derive(Clone, Copy)]
pub struct Argument {
    val: *mut MDB_val,
    slice: MDB_val,
}

impl Argument {
    pub const NONE: Argument =
        Argument { val: ptr::null_mut(), slice: MDB_val { mv_size: 0, mv_data: ptr::null_mut() } };

    /// `val` may be null.
    #[inline]
    pub fn new(val: *const MDB_val, slice: &[u8]) -> Argument {
        if val.is_null() {
            Argument::NONE
        } else {
            Argument { val: val.cast_mut(), slice: MDB_val::of(slice) }
        }
    }

    /// The caller's value if it stands for these very bytes.
    fn or(self, bytes: &MDB_val) -> *const MDB_val {
        let is_same = (self.slice.mv_data, self.slice.mv_size) == (bytes.mv_data, bytes.mv_size);
        if is_same { self.val } else { bytes }
    }
}

/// While it lives, comparators on this thread get these arguments in place of their slices.
pub struct Given(Option<[Argument; 2]>);

impl Given {
    /// Costs next to nothing in a program that has no comparator.
    ///
    /// # Safety
    /// Each value stays live, and holds the bytes of its slice, for as long as this does.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn note(arguments: impl FnOnce() -> [Argument; 2]) -> Given {
        Given(KNOWN.get().map(|_| GIVEN.replace(arguments())))
    }
}

impl Drop for Given {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if let Some(outer) = self.0 {
            GIVEN.with(|given| given.set(outer));
        }
    }
}

/// While it lives, a caller's value points at its slice. That is for a copy whose original may move meanwhile.
pub struct Redirected(*mut MDB_val, MDB_val);

impl Redirected {
    /// # Safety
    /// The value and the slice stay live for as long as this does.
    pub unsafe fn new(Argument { val, slice }: Argument) -> Option<Redirected> {
        // SAFETY: as the caller promised.
        (KNOWN.get().is_some() && !val.is_null()).then(|| Redirected(val, unsafe { val.replace(slice) }))
    }
}

impl Drop for Redirected {
    fn drop(&mut self) {
        // SAFETY: as its maker promised.
        unsafe { self.0.write(self.1) };
    }
}
