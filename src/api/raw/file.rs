//! Direct access to the data file and its checkpoints.

use std::fs::File;

use crate::api::Env;

/// The data file, open for as long as the environment is.
pub fn data_file(env: &Env) -> &File {
    env.first_connection().file().as_file()
}

/// Makes a checkpoint now, as the background thread would.
pub fn checkpoint(env: &Env) -> crate::Result<()> {
    env.with_session(|session| session.connection.checkpoint(|_| true))
}

/// Fills the next part of a new WAL with zeros, as the background thread would. Returns whether any is left.
pub fn prepare_wal(env: &Env) -> crate::Result<bool> {
    env.with_session(|session| crate::store::prepare_wal(&session.connection))
}

/// Writes the head back, as the background thread would once no commit follows.
pub fn write_back(env: &Env) -> crate::Result<()> {
    env.with_session(|session| crate::store::write_back_gently(&session.connection, || false))
}
