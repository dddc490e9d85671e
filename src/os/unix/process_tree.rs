//! A command that can be killed together with every process that it starts.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// The process group of a command that reads a pipe. Until this is dropped, the group is killed if this process dies.
pub struct ProcessTree {
    group: u32,
    /// A shell that kills the group when its own input ends without a line. It holds the command's pipe open meanwhile, so
    /// the command never sees an end of input first. It is `None` on a system without `/bin/sh`.
    watchdog: Option<Child>,
}

impl ProcessTree {
    /// Starts `command`, whose standard input is the other end of `pipe`. It gets a session of its own, because in a
    /// background group of this session a prompt on the terminal would stop it for ever, and not fail.
    pub fn spawn(command: &mut Command, pipe: &PipeWriter) -> io::Result<(Child, ProcessTree)> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.stdin(Stdio::piped()).stdout(pipe.try_clone()?).stderr(Stdio::null()).process_group(0);
        // SAFETY: `setsid` is async-signal-safe. It fails only in a process that leads a group already, which serves too.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                Ok(())
            })
        };
        let child = command.spawn()?;
        let script = format!("read -r line || kill -s KILL -- -{}", child.id());
        let tree = ProcessTree { group: child.id(), watchdog: watchdog.args(["-c", &script]).spawn().ok() };
        Ok((child, tree))
    }

    pub fn kill(self) {
        // SAFETY: the call takes no pointers.
        unsafe { libc::killpg(self.group as libc::pid_t, libc::SIGKILL) };
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.stdin.take().map(|mut input| input.write_all(b"\n"));
            let _ = watchdog.wait();
        }
    }
}
