//! Real processes sharing one database: killed, forked, in other namespaces, and without the right to write.

#![cfg(target_os = "linux")]

mod child;
mod history;
mod puppet;
mod system;
mod worker;

mod files;
mod first_release;
mod fork;
mod growth;
mod kills;
mod lmdb_tools;
mod namespaces;
mod openers;
mod power_cut;
mod read_only;
mod readers;
mod unlocked;
mod waiting;
mod writer_lock;
