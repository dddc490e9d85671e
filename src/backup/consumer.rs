//! A command that takes a backup on its standard input, and whose success is what makes the backup count.

use std::io::{self, PipeWriter, Write};
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::os::ProcessTree;

/// The variable that tells the command the backup's series and number, padded so that names made of it sort in order.
const NUMBER: &str = "MDBX_BACKUP_NUMBER";

/// Flushing it ends the command's input, and waits for the command. Dropping it before that kills the command, which
/// would otherwise take a part of the backup for the whole.
pub struct Consumer {
    input: Option<PipeWriter>,
    /// It is `None` once the backup is whole or the command has ended, when there is nothing to kill.
    processes: Arc<Mutex<Option<ProcessTree>>>,
    watcher: Option<JoinHandle<io::Result<()>>>,
}

impl Consumer {
    /// Numbers start at 1 in each `series`, which is when the index was begun.
    pub fn start(mut command: Command, series: u64, number: u64) -> io::Result<Consumer> {
        let (mut unread, input) = io::pipe()?;
        let name = command.get_program().display().to_string();
        command.env(NUMBER, format!("{series:019}-{number:010}")).stdin(unread.try_clone()?);
        let spawned = ProcessTree::spawn(&mut command, &input);
        let (mut child, processes) =
            spawned.map_err(|error| io::Error::new(error.kind(), format!("cannot run {name}: {error}")))?;
        let processes = Arc::new(Mutex::new(Some(processes)));
        let mut consumer = Consumer { input: Some(input), processes: processes.clone(), watcher: None };
        // A short backup fits the pipe, so only a reader of our own can tell that the command has left some of it.
        let watcher = thread::Builder::new().spawn(move || {
            let status = child.wait()?;
            processes.lock().take();
            match io::copy(&mut unread, &mut io::sink())? {
                _ if !status.success() => Err(io::Error::other(format!("{name} failed ({status})"))),
                0 => Ok(()),
                _ => Err(io::Error::other(format!("{name} ended before it had read the whole backup"))),
            }
        })?;
        consumer.watcher = Some(watcher);
        Ok(consumer)
    }
}

impl Write for Consumer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.processes.lock().take();
        self.input = None;
        self.watcher.take().map_or(Ok(()), |watcher| watcher.join().expect("the watcher does not panic"))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.processes.lock().take().into_iter().for_each(ProcessTree::kill);
        // The backup has failed already, and this only waits for the command.
        let _ = self.flush();
    }
}
