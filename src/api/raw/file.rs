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
