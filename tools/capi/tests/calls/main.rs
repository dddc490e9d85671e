//! What comparing with LMDB cannot show: differences by design, damage, cost, and the engine's own view.

mod arguments;
mod budget;
mod client;
mod cost;
mod cursors;
mod files;
mod guests;
mod limits;
mod loans;
mod master;
mod nesting;
mod orders;
mod sweeps;
mod threads;
