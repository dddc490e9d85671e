//! The log, the state machine and snapshots, each driven as openraft drives it, and whole clusters in
//! one process.

mod cluster;
mod faults;
mod fixture;
mod gate;
mod log;
mod machine;
mod opening;
mod proposals;
mod restarts;
mod seeds;
mod snapshots;
mod streams;
mod suite;
mod upgrade;
mod watched_disk;
