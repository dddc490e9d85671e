//! Asking the processor for memory before it is needed.

#![allow(unsafe_code)]

const LINE: usize = 64;

/// Starts loading the first 4 KiB of a page.
#[inline]
pub fn prefetch_page(page: &[u8]) {
    if let Some(start) = page.first_chunk::<4096>() {
        start.as_chunks::<512>().0.iter().for_each(|part| prefetch(part));
    }
}

/// Starts loading every other cache line of a page from `from` up to 4 KiB. Processors fetch lines in pairs
/// when memory has time for it, and asking for all of them is slower when it has none.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn prefetch_thinly(page: &[u8], from: usize) {
    for pair in from.div_ceil(2 * LINE)..4096 / (2 * LINE) {
        prefetch_line(page.as_ptr().wrapping_add(pair * 2 * LINE));
    }
}

/// Starts loading two lines that lie `distance` bytes from the start of `bytes`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn prefetch_beside(bytes: &[u8], distance: isize) {
    let start = bytes.as_ptr().wrapping_offset(distance);
    prefetch_line(start);
    prefetch_line(start.wrapping_add(LINE));
}

/// Starts loading the first and the last of these bytes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn prefetch_ends(bytes: &[u8]) {
    prefetch_line(bytes.as_ptr());
    prefetch_line(bytes.as_ptr().wrapping_add(bytes.len()).wrapping_sub(1));
}

/// Starts loading `items` into the cache.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn prefetch<T>(items: &[T]) {
    let start = items.as_ptr().cast::<u8>();
    (0..size_of_val(items).div_ceil(LINE)).for_each(|line| prefetch_line(start.wrapping_add(line * LINE)));
}

/// It never faults, whatever the address.
#[cfg_attr(not(debug_assertions), inline(always))]
fn prefetch_line(line: *const u8) {
    // SAFETY: a prefetch has no effect on memory, and SSE is always present.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(line.cast(), std::arch::x86_64::_MM_HINT_T0)
    };
    // SAFETY: a prefetch has no effect on memory.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = line;
}
