//! Linux and macOS.
//!
//! A call that `rustix` offers as a safe function goes through it. The others, such as maps, signal masks and locks on
//! open file descriptions, use `libc`.

mod access;
mod blocks;
mod codes;
mod control_group;
mod file_id;
mod fork;
mod in_place;
mod memory;
mod naming;
mod open_file;
mod process_tree;
mod range_lock;
mod region;
mod sleep;
mod source_access;
mod system;
mod transfer;

pub use access::*;
pub use blocks::*;
pub use codes::*;
pub use file_id::*;
pub use fork::*;
pub use in_place::*;
pub use memory::*;
pub use naming::*;
pub use open_file::*;
pub use process_tree::*;
pub use range_lock::*;
pub use region::*;
pub use sleep::*;
pub use source_access::*;
pub use system::*;
pub use transfer::*;

/// Whether a map may reach past its file's end, and a file that is mapped may be cut.
pub const MAPS_IGNORE_LENGTH: bool = true;
/// Whether [`RangeLocks::find_held`] can tell which bytes others have locked.
pub const LISTS_LOCKS: bool = true;
