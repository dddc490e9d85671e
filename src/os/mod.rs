//! All that the engine asks of the operating system: files, maps, syncs and range locks.
//!
//! The folders `unix` and `windows` offer the same items, and only they call the system.

#![allow(unsafe_code)]

#[cfg(not(any(
    target_os = "linux",
    all(
        any(target_os = "android", target_os = "macos", target_os = "ios", windows),
        target_pointer_width = "64"
    )
)))]
compile_error!("mdbx-store supports only Linux, and 64-bit Android, macOS, iOS and Windows");

mod buffer;
mod caching;
mod data_file;
mod disk;
mod early_sync;
mod facts;
mod huge;
mod lock_mode;
mod mapping;
mod mutex;
mod overlay;
mod pending;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;
mod priming;
mod random;
mod scratch;
mod shared_memory;
mod temporary;
mod thread;
mod unsynced;
mod width;
mod words;

pub use buffer::Buffer;
pub use caching::Caching;
pub use data_file::{DataFile, open_to_read, open_to_update, write_all_at};
pub use disk::{Disk, SystemDisk};
pub use early_sync::EarlySync;
pub use facts::Facts;
pub use huge::{HUGE_PAGE, LEAST_FOR_HUGE_PAGES, suits_huge_pages};
pub use lock_mode::LockMode;
pub use mapping::{Mapping, Window};
pub use mutex::Mutex;
pub use overlay::Overlay;
pub use pending::{FileAccess, PendingFile, sync_path};
pub use platform::ProcessTree;
#[cfg(all(feature = "tools", unix))]
pub use platform::is_signal_ignored;
pub use platform::{
    FileId, ForkSafeMutex, Generation, LISTS_LOCKS, LastingLock, MAPS_IGNORE_LENGTH, MUTEX_SIZE, ProcessLock,
    RangeLocks, SourceAccess, address_limit, already_exists, are_descriptors_scarce, available_memory,
    check_file_size, coarse_seconds, copy_access, grow_for_map, holes, is_as_private, is_locked_elsewhere,
    is_out_of_room, is_still_mapped, not_found, open, open_or_create_like, open_resolved, out_of_memory,
    read_at, rename_over, rewrite_in_place, share_with_directory, sleep_on, spare_memory, spawn_unnoticed,
    sync_all, sync_mapped, thread_tag, unix_seconds, wake_all, wake_one, without_fork,
};
pub use priming::Priming;
pub use random::random_id;
pub use scratch::{create_scratch, scratch_file, scratch_name};
pub use shared_memory::SharedMemory;
pub use temporary::{Temporary, naming, track_temporary_files};
pub use thread::spawn;
pub use unsynced::Unsynced;
pub use width::{explain_failed_map, saturate};
pub use words::{SharedFlag, SharedWords};
