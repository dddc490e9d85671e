//! All that the engine asks of the operating system: files, maps, syncs and range locks.

#![allow(unsafe_code)]

#[cfg(not(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64")))]
compile_error!("mdbx-store supports only 64-bit Linux and macOS");

mod access;
mod blocks;
mod buffer;
mod disk;
mod file;
mod fork;
mod map;
mod mutex;
mod names;
mod overlay;
mod pending;
mod range_lock;
mod region;
mod sleep;
mod synced;
mod system;
mod temporary;
mod width;
mod words;

pub use access::{copy_access, open_or_create_like};
pub use blocks::holes;
pub use buffer::Buffer;
pub use disk::{Disk, SystemDisk};
pub use file::{DataFile, read_at, write_all_at};
pub use fork::{ForkSafeMutex, Generation, ProcessLock, without_fork};
pub use map::{Mapping, Window};
pub use mutex::Mutex;
pub use names::{
    FileId, allocated, already_exists, has_other_names, is_deleted, mode_of, not_found, open_resolved,
};
pub use overlay::Overlay;
pub use pending::{PendingFile, sync_path};
pub use range_lock::{LockMode, RangeLocks};
pub use sleep::{sleep_on, wake_all};
pub use synced::SyncedFile;
pub use system::{
    MUTEX_SIZE, address_limit, are_descriptors_scarce, available_memory, check_file_size, is_out_of_room,
    random_id, spawn_unnoticed, thread_tag, unix_seconds,
};
pub use temporary::{Temporary, naming, track_temporary_files};
pub use width::saturate;
pub use words::SharedWords;
