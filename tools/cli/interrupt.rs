//! Makes Ctrl-C, `kill` and a closed terminal leave no temporary file.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::launch::Failure;

/// Whether a signal has come, and the tool is about to die of it.
#[cfg_attr(windows, allow(dead_code, reason = "no signal is watched for"))]
pub struct Signalled(Arc<AtomicBool>);

/// The tool still dies of the signal, which is how a shell knows to stop its script.
pub fn clean_up_on_signal() -> Result<Signalled, Failure> {
    let signalled = Signalled(Arc::default());
    #[cfg(unix)]
    watch(&signalled.0).map_err(|error| Failure::Message(format!("cannot watch for signals: {error}")))?;
    Ok(signalled)
}

#[cfg(unix)]
fn watch(flag: &Arc<AtomicBool>) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let remove_temporary_files = mdbx_store::track_temporary_files();
    let unless_ignored =
        [SIGHUP, SIGQUIT].into_iter().filter(|&signal| !mdbx_store::is_signal_ignored(signal));
    let watched = Vec::from_iter(unless_ignored.chain([SIGINT, SIGTERM]));
    let mut signals = signal_hook::iterator::Signals::new(&watched)?;
    watched.iter().try_for_each(|&signal| signal_hook::flag::register(signal, flag.clone()).map(drop))?;
    // If the handlers could run on this thread, the main one might see its input end before the flag is set.
    let watcher = mdbx_store::spawn_unnoticed("signals", move || {
        if let Some(signal) = signals.forever().next() {
            remove_temporary_files();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    watcher.map(drop)
}

/// Ctrl-C also ends whoever feeds a pipe. This input then never ends, so that a part is not taken for the whole.
#[allow(dead_code, reason = "not every tool has an input")]
pub struct Guarded<R>(pub R, pub Signalled);

impl<R: Read> Read for Guarded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer);
        while self.1.0.load(Ordering::SeqCst) {
            std::thread::park();
        }
        read
    }
}
