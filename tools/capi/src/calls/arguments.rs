//! Pointers from C. Each function here is unsafe in one way: a pointer must be null or live.

use std::ffi::{CStr, c_char};

use crate::abi::MDB_val;
use crate::code::{BAD_SIZE, INVALID_ARGUMENT, Result, require};
use crate::write::Writing;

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

/// Runs a change with a key and a value. They are copied first if they could lie in a page that it moves.
#[inline]
pub unsafe fn change_with<T>(
    writing: &mut Writing<'static>,
    (key, value): (MDB_val, MDB_val),
    change: impl FnOnce(&mut Writing<'static>, &[u8], &[u8]) -> Result<T>,
) -> Result<T> {
    // SAFETY: as the caller promised.
    let (key, value) = unsafe { (bytes(&key)?, bytes(&value)?) };
    let (mut copy, len) = (Vec::new(), key.len() + value.len());
    let (key, value) = if writing.has_lent && value.len() <= u32::MAX as usize {
        copy = std::mem::take(&mut writing.scratch);
        copy.clear();
        copy.try_reserve(len).or(Err(crate::code::Code(libc::ENOMEM)))?;
        copy.extend_from_slice(key);
        copy.extend_from_slice(value);
        copy.split_at(key.len())
    } else {
        (key, value)
    };
    let result = writing.change(|writing| change(writing, key, value));
    writing.scratch = copy;
    result
}
