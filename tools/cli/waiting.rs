//! Telling the operator whom a tool waits for.

use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use humantime::format_duration;
use mdbx_store::Options;

use crate::launch::say;

/// The first time that the tool has waited a second for a lock, it says whom it waits for.
pub fn telling(options: Options, path: &Path) -> Options {
    let (path, once) = (path.to_owned(), Once::new());
    options.on_long_wait(Duration::from_secs(1), move |holder| {
        let (path, pid, age) = (path.display(), holder.pid(), format_duration(holder.age()));
        once.call_once(|| {
            say(format_args!(
                "{path}: waiting for process {pid}, which has held a lock on the database for {age}"
            ))
        });
    })
}
