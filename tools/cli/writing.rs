//! The options of a tool that writes.

use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use humantime::format_duration;
use mdbx_store::Options;

use crate::launch::say;

/// The first time that the tool has waited a second for the writer lock, it says whom it waits for.
pub fn options(path: &Path) -> Options {
    let (path, once) = (path.to_owned(), Once::new());
    Options::new().on_long_wait(Duration::from_secs(1), move |writer| {
        let (path, pid, age) = (path.display(), writer.pid(), format_duration(writer.age()));
        once.call_once(|| {
            say(format_args!("{path}: waiting for process {pid}, which has held the writer lock for {age}"))
        });
    })
}
