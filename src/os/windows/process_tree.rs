//! A command that can be killed together with every process that it starts.

use std::io::{self, PipeWriter};
use std::process::{Child, Command, Stdio};

/// A command that reads a pipe, and its descendants. They outlive this process if it dies.
pub struct ProcessTree(u32);

impl ProcessTree {
    pub fn spawn(command: &mut Command, _pipe: &PipeWriter) -> io::Result<(Child, ProcessTree)> {
        let child = command.spawn()?;
        let tree = ProcessTree(child.id());
        Ok((child, tree))
    }

    pub fn kill(self) {
        let arguments = ["/F", "/T", "/PID", &self.0.to_string()];
        let _ = Command::new("taskkill").args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}
