//! A command that takes a backup on its standard input, and whose success is what makes the backup count.

use std::io::{self, PipeWriter, Write};
use std::process::Command;
use std::thread::{self, JoinHandle};

/// The variable that tells the command the backup's number, padded so that names made of it sort in order.
const NUMBER: &str = "MDBX_BACKUP_NUMBER";

/// Flushing it ends the command's input, and waits for the command.
pub struct Consumer {
    input: Option<PipeWriter>,
    watcher: Option<JoinHandle<io::Result<()>>>,
}

impl Consumer {
    pub fn start(mut command: Command, number: u64) -> io::Result<Consumer> {
        let (mut unread, input) = io::pipe()?;
        let name = command.get_program().display().to_string();
        let spawned = command.env(NUMBER, format!("{number:010}")).stdin(unread.try_clone()?).spawn();
        let mut child =
            spawned.map_err(|error| io::Error::new(error.kind(), format!("cannot run {name}: {error}")))?;
        // A short backup fits the pipe, so only a reader of our own can tell that the command has left some of it.
        let watcher = thread::Builder::new().spawn(move || {
            let status = child.wait()?;
            match io::copy(&mut unread, &mut io::sink())? {
                _ if !status.success() => Err(io::Error::other(format!("{name} failed ({status})"))),
                0 => Ok(()),
                _ => Err(io::Error::other(format!("{name} ended before it had read the whole backup"))),
            }
        })?;
        Ok(Consumer { input: Some(input), watcher: Some(watcher) })
    }
}

impl Write for Consumer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.input = None;
        self.watcher.take().map_or(Ok(()), |watcher| watcher.join().expect("the watcher does not panic"))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // The backup has failed already, and this only waits for the command.
        let _ = self.flush();
    }
}
