//! Reading and importing LMDB's files. `fixtures/generate.sh` made the files with real LMDB.

mod damage;
mod fixture;
mod foreign;
mod live_source;
mod oddities;
mod variants;
