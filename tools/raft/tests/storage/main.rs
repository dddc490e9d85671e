//! The log, the state machine and snapshots, each driven as openraft drives it.

mod faults;
mod fixture;
mod gate;
mod log;
mod machine;
mod opening;
mod snapshots;
mod streams;
mod suite;
mod watched_disk;
