//! Power loss, I/O errors and damage. `MDBX_STORE_LONG=1` selects the long run; see `docs/durability.md`.

// The harness.
mod content;
mod crash;
mod machine;
mod platter;
mod scale;
mod workload;

// The tests.
mod io_errors;
mod power_loss;
mod sabotage;
