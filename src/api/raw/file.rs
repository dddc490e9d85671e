//! The data file itself.

use std::fs::File;
use std::io;

use crate::api::Env;
use crate::os;
use crate::page::{Identity, Meta, PageSize};

/// The data file, open for as long as the environment is.
pub fn data_file(env: &Env) -> &File {
    env.first_store().file().as_file()
}

/// Makes a checkpoint now, as the background thread would.
pub fn checkpoint(env: &Env) -> crate::Result<()> {
    env.with_session(|session| session.store.checkpoint(|_| true))
}

/// Makes an empty file an empty database. Unlike the usual creation, this is not atomic.
pub fn format_empty_file(file: &File, quota: Option<u64>) -> io::Result<()> {
    let identity = Identity { uuid: os::random_id(), page_size: PageSize::DEFAULT };
    os::write_all_at(file, 0, &Meta::empty(identity, os::random_id() as u64, quota).file_header())?;
    file.sync_data()
}
