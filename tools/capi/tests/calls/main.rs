//! What comparing with LMDB cannot show: differences by design, damage, cost, and the engine's own view.

#![cfg(unix)]

mod arguments;
mod budget;
mod client;
mod cost;
mod cursors;
mod files;
mod limits;
mod logged;
mod master;
mod nesting;
mod orders;
mod range_deletes;
mod returned_values;
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod system_calls;
mod threads;
mod unlocked;
