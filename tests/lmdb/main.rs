//! Reading and importing LMDB's files. `fixtures/generate.sh` made the files with real LMDB.

#[path = "../platform/mod.rs"]
mod platform;

mod damage;
mod fixture;
mod foreign;
mod live_source;
mod oddities;
mod variants;
