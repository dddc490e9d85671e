//! Where the reader slots lie in LMDB's lock file. That depends on its release, and on the kind of lock that it was built with.
//!
//! The file begins with a header. The writer's lock may follow, and then come the slots. Each is padded to a cache line.

use super::variant::u32_at;
use crate::os::MUTEX_SIZE;

/// The bytes of a slot, and of a cache line.
pub const SLOT: usize = 64;
const MAGIC: u32 = 0xbeef_c0de;
const WORD: usize = size_of::<usize>();
/// The room for the name of a semaphore, or of a mutex of Windows.
const NAME: usize = 32;

/// One occupied reader slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot {
    pub pid: u32,
    pub thread: u64,
    /// `None` between transactions.
    pub txn: Option<u64>,
}

/// Offsets and widths, in bytes.
#[derive(Clone, Copy)]
pub struct LockLayout {
    count_at: usize,
    pub first_slot: usize,
    txn_width: usize,
    thread_width: usize,
}

impl LockLayout {
    /// That of the releases of LMDB 0.9 on this system.
    pub const NATIVE: LockLayout = cfg_select! {
        windows => LockLayout::version_1(NAME, 4),
        target_vendor = "apple" => LockLayout::version_1(NAME, WORD),
        _ => LockLayout::version_1(MUTEX_SIZE, WORD),
    };

    /// Returns `None` for a kind that is not known.
    pub fn of(file: &[u8]) -> Option<LockLayout> {
        let format = u32_at(file, 4).filter(|_| u32_at(file, 0) == Some(MAGIC))? as usize;
        match (format & 0xfff, &file[8..]) {
            (1, lock) if lock.starts_with(b"/MDB") => Some(LockLayout::version_1(NAME, WORD)),
            (1, lock) if lock.starts_with(b"Global") => Some(LockLayout::version_1(NAME, 4)),
            (1, _) => Some(LockLayout::version_1(MUTEX_SIZE, WORD)),
            (2, _) => LockLayout::version_2(format >> 12),
            _ => None,
        }
    }

    /// The header has a lock of `lock` bytes before its counters. Nothing says how wide they are.
    const fn version_1(lock: usize, thread_width: usize) -> LockLayout {
        let count_at = 8 + lock + WORD;
        let first_slot = (count_at + 4).next_multiple_of(SLOT) + lock.next_multiple_of(SLOT);
        LockLayout { count_at, first_slot, txn_width: WORD, thread_width }
    }

    /// The header has its lock after the counters. `description` holds the build's choices, as digits of mixed bases.
    fn version_2(description: usize) -> Option<LockLayout> {
        let (digits, txn_width) = (description & 0x7fff, if description >> 15 & 1 == 1 { 8 } else { 4 });
        let (has_usual_line, pid_width) = (digits.is_multiple_of(6), digits / 6 % 3 * 4);
        let (thread_width, count_at): (usize, usize) = (digits / 18 % 5 * 4, 8 + txn_width);
        let (first_slot, thread_width) = match digits / 270 {
            // Windows.
            0 | 1 => (SLOT, 4),
            // POSIX semaphores.
            4 | 5 => (SLOT, thread_width),
            // System V semaphores.
            8 => (2 * SLOT, thread_width),
            mutex @ 10.. => {
                let (align, len) = (1 << ((mutex - 10) % 5), (mutex - 10) / 5 * 4);
                let header = (count_at + 4).next_multiple_of(align) + len;
                (header.next_multiple_of(SLOT) + len.next_multiple_of(SLOT), thread_width)
            }
            _ => return None,
        };
        (has_usual_line && pid_width == 4 && matches!(thread_width, 4 | 8)).then_some(LockLayout {
            count_at,
            first_slot,
            txn_width,
            thread_width,
        })
    }

    /// Returns the slots up to the high-water mark.
    pub fn slots(self, file: &[u8]) -> Vec<Option<Slot>> {
        let high_water = u32_at(file, self.count_at).unwrap_or(0) as usize;
        let slots = file.get(self.first_slot..).unwrap_or_default().as_chunks().0;
        slots.iter().take(high_water).map(|slot| self.decode(slot)).collect()
    }

    fn decode(self, slot: &[u8; SLOT]) -> Option<Slot> {
        let number =
            |at: usize, width| slot[at..][..width].iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        let thread_at = (self.txn_width + 4).next_multiple_of(self.thread_width);
        let is_idle = slot[..self.txn_width].iter().all(|&byte| byte == 0xff);
        Some(Slot {
            pid: u32_at(slot, self.txn_width).filter(|&pid| pid != 0)?,
            thread: number(thread_at, self.thread_width),
            txn: (!is_idle).then(|| number(0, self.txn_width)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a file that has these runs of bytes, in hex, at these offsets.
    fn file(parts: &[(usize, &str)]) -> Vec<u8> {
        let mut file = vec![0; 8192];
        for &(offset, hex) in parts {
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
            file[offset..].iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        }
        file
    }

    /// The headers are those that LMDB wrote when it was built with each kind of lock. macOS has the semaphores.
    #[test]
    fn the_slots_are_found_with_each_kind_of_lock() {
        let wide = [
            "03000000000000002d6c00000000000040f75072b07f0000",
            "ffffffffffffffff2d6c00000000000040f75072b07f0000",
        ];
        let narrow = ["030000002d6c000040f75072", "ffffffff2d6c000040f75072"];
        let mut kinds = vec![
            ("dec0efbe02602f2c030000000000000002", 128, wide),
            ("dec0efbe02005728030000000000000002000000000000001202d528048745fd", 64, wide),
            ("dec0efbe02a08928030000000000000002", 128, wide),
            ("dec0efbe0240c6220300000002", 128, narrow),
        ];
        let named = "dec0efbe010001002f4d444272353c23212b547537265e0000000000000000000000000000000000030000000000000002";
        kinds.extend((WORD == 8).then_some((named, 128, wide)));
        for (header, first, slots) in kinds {
            let file = file(&[(0, header), (first, slots[0]), (first + SLOT, slots[1])]);
            let thread = if slots == wide { 0x7fb0_7250_f740 } else { 0x7250_f740 };
            let expected = [Some(3), None].map(|txn| Some(Slot { pid: 27693, thread, txn }));
            assert_eq!(LockLayout::of(&file).unwrap().slots(&file), expected, "{header}");
        }
    }

    #[test]
    fn an_unknown_kind_is_not_guessed() {
        // Another magic, a later version, and cache lines of 128 bytes.
        for header in ["dec0efbf02602f2c", "dec0efbe03602f2c", "dec0efbe02802f2c"] {
            assert!(LockLayout::of(&file(&[(0, header)])).is_none(), "{header}");
        }
        assert!(LockLayout::of(&[0xde, 0xc0, 0xef, 0xbe, 1]).is_none());
    }
}
