//! What comparing with LMDB cannot show: differences by design, damage, cost, and the engine's own view.

mod arguments;
mod budget;
mod client;
mod cost;
mod cursors;
mod files;
mod limits;
mod master;
mod nesting;
mod orders;
mod range_deletes;
mod returned_values;
mod threads;
mod unlocked;
