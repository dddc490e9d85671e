//! Opening files, none of which may get a standard descriptor.
//!
//! A program that has closed its standard error may still print there. If the data file had taken that descriptor,
//! the text would overwrite the meta pages.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

const STANDARD: [RawFd; 3] = [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];

/// Opens a file with a descriptor above 2. The library opens every file through this.
///
/// Closed standard descriptors are occupied meanwhile, and closed again afterwards. Moving the file to another
/// descriptor would leave a moment for another thread to print into it, and would drop the process's POSIX locks on it.
pub fn open(path: &Path, options: &OpenOptions) -> io::Result<File> {
    let _placeholders = if is_any_closed() { occupy_closed()? } else { Vec::new() };
    let file = options.open(path)?;
    // Another thread may have closed one just now. A clone gets a descriptor from 3 on.
    if is_standard(&file) { file.try_clone() } else { Ok(file) }
}

fn is_standard(file: &File) -> bool {
    STANDARD.contains(&file.as_raw_fd())
}

fn is_any_closed() -> bool {
    let mut asked = STANDARD.map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: the call fills the array, whose length it is given, and does not wait.
    let has_failed = unsafe { libc::poll(asked.as_mut_ptr(), asked.len() as libc::nfds_t, 0) } < 0;
    // On macOS the call reports nothing about a descriptor that is asked for no event.
    has_failed
        || cfg!(target_vendor = "apple")
        || asked.iter().any(|asked| asked.revents & libc::POLLNVAL != 0)
}

/// Returns the files that now have those descriptors. Writing to one fails, as if it were still closed.
#[cold]
fn occupy_closed() -> io::Result<Vec<File>> {
    let mut options = OpenOptions::new();
    options.read(true);
    // This needs no right to read the directory.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_PATH);
    let placeholders = std::iter::repeat_with(|| options.open("/"));
    placeholders.take_while(|opened| opened.as_ref().map_or(true, is_standard)).collect()
}
