//! Reading and writing through pointers from C. Each unsafe function needs its pointers to be null or live.

use std::ffi::{CStr, c_char};

use crate::abi::MDB_val;
use crate::code::{BAD_SIZE, Code, INVALID_ARGUMENT, Result, require};
use crate::comparator::{Argument, Given, Redirected};
use crate::write::WriteState;

#[inline]
pub unsafe fn shared<'a, T>(pointer: *const T) -> Result<&'a T> {
    // SAFETY: as the caller promised.
    unsafe { pointer.as_ref() }.ok_or(INVALID_ARGUMENT)
}

#[inline]
pub unsafe fn exclusive<'a, T>(pointer: *mut T) -> Result<&'a mut T> {
    // SAFETY: as the caller promised.
    unsafe { pointer.as_mut() }.ok_or(INVALID_ARGUMENT)
}

/// Stores what `make` gives. The place is checked first, and need not be initialised.
#[inline]
pub unsafe fn give<T>(place: *mut T, make: impl FnOnce() -> Result<T>) -> Result {
    require(!place.is_null(), INVALID_ARGUMENT)?;
    // SAFETY: as the caller promised.
    make().map(|value| unsafe { place.write(value) })
}

pub unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: as the caller promised.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

#[inline]
pub unsafe fn bytes<'a>(val: *const MDB_val) -> Result<&'a [u8]> {
    // SAFETY: as the caller promised.
    let MDB_val { mv_size, mv_data } = *unsafe { shared(val) }?;
    if mv_size == 0 {
        return Ok(&[]);
    }
    require(mv_size <= isize::MAX as usize, BAD_SIZE)?;
    require(!mv_data.is_null(), INVALID_ARGUMENT)?;
    // SAFETY: a live value points at that many bytes.
    Ok(unsafe { std::slice::from_raw_parts(mv_data.cast(), mv_size) })
}

/// Runs a change with a key and a value, which is empty if it is null. The transaction has been checked.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn change_with<T>(
    writing: &mut WriteState<'static>,
    (key, value): (*mut MDB_val, *mut MDB_val),
    change: impl FnOnce(&mut WriteState<'static>, &[u8], &[u8]) -> Result<T>,
) -> Result<T> {
    // SAFETY: as the caller promised. A change compares before it moves anything, unless it flushes.
    unsafe {
        let mut slices = (bytes(key)?, if value.is_null() { &[] } else { bytes(value)? });
        let (mut copy, mut redirected) = (None, None);
        if writing.has_lent && slices.1.len() <= u32::MAX as usize {
            slices = copy_both(copy.insert(std::mem::take(&mut writing.scratch)), slices)?;
            if writing.may_flush() {
                // The two may be one, so what was changed last is restored first.
                let key = Redirected::new(Argument::new(key, slices.0));
                redirected = Some((Redirected::new(Argument::new(value, slices.1)), key));
            }
        }
        let given = Given::note(|| [Argument::new(key, slices.0), Argument::new(value, slices.1)]);
        let result = writing.change_after_check(|writing| change(writing, slices.0, slices.1));
        drop((given, redirected));
        if let Some(copy) = copy {
            writing.scratch = copy;
        }
        result
    }
}

/// Arguments are copied if they could lie in a page that their change moves.
#[inline(never)]
pub fn copy_both<'c>(copy: &'c mut Vec<u8>, (key, value): (&[u8], &[u8])) -> Result<(&'c [u8], &'c [u8])> {
    copy.clear();
    copy.try_reserve(key.len() + value.len()).or(Err(Code(libc::ENOMEM)))?;
    copy.extend_from_slice(key);
    copy.extend_from_slice(value);
    Ok(copy.split_at(key.len()))
}
