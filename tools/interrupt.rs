//! Makes Ctrl-C and `kill` leave no temporary file.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::launch::Failure;

/// Whether a signal has come, and the tool is about to die of it.
pub struct Signalled(Arc<AtomicBool>);

/// The tool still dies of the signal, which is how a shell knows to stop its script.
pub fn clean_up_on_signal() -> Result<Signalled, Failure> {
    let signalled = Signalled(Arc::default());
    watch(&signalled.0).map_err(|error| Failure::Message(format!("cannot watch for signals: {error}")))?;
    Ok(signalled)
}

#[cfg(unix)]
fn watch(flag: &Arc<AtomicBool>) -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let remove_temporary_files = mdbx_store::track_temporary_files();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    signal_hook::flag::register(SIGINT, flag.clone())?;
    signal_hook::flag::register(SIGTERM, flag.clone())?;
    let watcher = std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            remove_temporary_files();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    watcher.map(drop)
}

/// A temporary file that is mapped stays, since Windows does not delete those.
#[cfg(windows)]
fn watch(flag: &Arc<AtomicBool>) -> io::Result<()> {
    /// The status of a program that Ctrl-C ended.
    const INTERRUPTED: u32 = 0xc000_013a;

    let (remove_temporary_files, flag) = (mdbx_store::track_temporary_files(), flag.clone());
    signal_hook::flag::register(signal_hook::consts::SIGINT, flag.clone())?;
    let watcher = std::thread::Builder::new().spawn(move || {
        while !flag.load(Ordering::SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        remove_temporary_files();
        std::process::exit(INTERRUPTED as i32);
    });
    watcher.map(drop)
}

/// Ctrl-C also ends whoever feeds a pipe. This input then never ends, so that a part is not taken for the whole.
#[allow(dead_code, reason = "mdbx-copy has no input")]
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
