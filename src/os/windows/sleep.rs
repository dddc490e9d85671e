//! Waiting for a change to a word of shared memory.
//!
//! Windows waits on an address only within one process. So a sleeper waits for an event that is named after the word and
//! its value, and that lasts only while someone has it open. Whoever raises the word sets the events of its last values.
//! A sleeper also looks for itself from time to time, since the waker may have died, or be a user who may not open the
//! event.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{ptr, thread};

use windows_sys::Win32::Foundation::{WAIT_OBJECT_0, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{
    CreateEventW, EVENT_MODIFY_STATE, OpenEventW, SetEvent, WaitForSingleObject,
};

use super::FileId;
use super::handle::{own, wide};
use crate::os::{Mutex, random_id};

const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const SLEEP_WITHOUT_EVENT: Duration = Duration::from_millis(10);
/// Others may raise the word again before a waker has read it.
const VALUES_WOKEN: u64 = 3;

/// By their first address, with their length and what all processes call them.
static NAMED: Mutex<BTreeMap<usize, (usize, u128)>> = Mutex::new(BTreeMap::new());

/// Threads may sleep on some words for as long as this lives, which must end before their memory does.
pub struct SleepName(usize);

impl SleepName {
    /// `file` is the one that the words are the start of, if any.
    pub fn new(words: &[AtomicU64], file: Option<&File>) -> io::Result<SleepName> {
        let name = file.map(FileId::of_open).transpose()?.map_or_else(random_id, FileId::digest);
        NAMED.lock().insert(words.as_ptr().addr(), (size_of_val(words), name));
        Ok(SleepName(words.as_ptr().addr()))
    }
}

impl Drop for SleepName {
    fn drop(&mut self) {
        NAMED.lock().remove(&self.0);
    }
}

/// The global namespace is shared by services and desktops, and making an event there takes no privilege.
fn event_name(word: &AtomicU64, value: u64) -> io::Result<Vec<u16>> {
    let address = word.as_ptr().addr();
    let found =
        NAMED.lock().range(..=address).next_back().map(|(start, &(len, name))| (address - start, len, name));
    let (offset, _, name) = found.filter(|(offset, len, _)| offset < len).expect("the word has no name");
    wide(format!(r"Global\mdbx-store-{name:x}-{offset:x}-{value:x}"))
}

/// Sleeps until [`wake_all`], unless `word` no longer holds `value`. It may return early for no reason.
pub fn sleep_on(word: &AtomicU64, value: u64, timeout: Duration) -> io::Result<()> {
    debug_assert!(!timeout.is_zero());
    let name = event_name(word, value)?;
    // SAFETY: the name is NUL-terminated. The event starts unset, and once set it stays so for every sleeper.
    let event = unsafe { own(CreateEventW(ptr::null(), true.into(), false.into(), name.as_ptr())) };
    // Only now, so that a waker who raises the word later finds the event.
    if word.load(SeqCst) != value {
        return Ok(());
    }
    if let Ok(event) = event {
        let millis = timeout.min(LONGEST_SLEEP).as_nanos().div_ceil(1_000_000) as u32;
        // SAFETY: the handle is open.
        match unsafe { WaitForSingleObject(event.as_raw_handle(), millis) } {
            // It is left from an earlier sleep on this value, and goes once all have closed it.
            WAIT_OBJECT_0 if word.load(SeqCst) == value => {
                drop(event);
                thread::sleep(timeout.min(Duration::from_millis(1)));
            }
            WAIT_OBJECT_0 | WAIT_TIMEOUT => {}
            _ => return Err(io::Error::last_os_error()),
        }
    } else {
        thread::sleep(timeout.min(SLEEP_WITHOUT_EVENT));
    }
    Ok(())
}

/// Wakes all who sleep on `word`, which has just been raised by one.
#[cold]
pub fn wake_all(word: &AtomicU64) {
    let value = word.load(SeqCst);
    for name in (1..=VALUES_WOKEN).flat_map(|back| event_name(word, value.wrapping_sub(back))) {
        // SAFETY: the name is NUL-terminated, and the event is open when it is set.
        unsafe {
            if let Ok(event) = own(OpenEventW(EVENT_MODIFY_STATE, false.into(), name.as_ptr())) {
                SetEvent(event.as_raw_handle());
            }
        }
    }
}

/// Wakes at least one of the sleepers. They share an event, so it wakes all.
pub fn wake_one(word: &AtomicU64) {
    wake_all(word);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::SharedWords;

    /// A sleeper would wake in the end without its event, so this looks at the event itself.
    #[test]
    fn a_waker_sets_the_event_of_another_map_of_the_same_file_and_no_other() {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        files.iter().for_each(|file| file.set_len(4096).unwrap());
        let [waker, same, other] = [0, 0, 1].map(|file| SharedWords::of_file(&files[file], 8, 0).unwrap());
        let events = [(&same[2], 0), (&same[2], 1), (&same[3], 0), (&other[2], 0)].map(|(word, value)| {
            // SAFETY: as in `sleep_on`.
            unsafe {
                own(CreateEventW(ptr::null(), 1, 0, event_name(word, value).unwrap().as_ptr())).unwrap()
            }
        });
        waker[2].fetch_add(1, SeqCst);
        wake_all(&waker[2]);
        // SAFETY: the handles are open.
        let are_set =
            events.map(|event| unsafe { WaitForSingleObject(event.as_raw_handle(), 0) } == WAIT_OBJECT_0);
        assert_eq!(are_set, [true, false, false, false]);
    }
}
