//! Ctrl-C and `kill` leave no temporary file, and the tool still dies of the signal.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::shell::{PRINT, Shell};

/// Feeds a tool more than a pipe holds, so that it is at work and waits for the rest when the signal comes.
fn interrupt(shell: &Shell, command: &str, input: &[u8], made: &str) {
    for (name, signal) in [("INT", libc::SIGINT), ("TERM", libc::SIGTERM)] {
        let before = shell.ok("find . | sort");
        let mut child = shell.command(&format!("exec {command}")).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(input).unwrap();
        shell.ok(&format!("ls -d {made}; kill -{name} {}", child.id()));
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(shell.ok("find . | sort"), before, "{command}");
    }
}

#[test]
fn an_interrupted_load_leaves_nothing() {
    let (shell, pairs) = (Shell::new(), (0..600).map(|key| format!(" {key:04}\n {key:02000}\n")));
    let input = format!("{PRINT}HEADER=END\n{}", String::from_iter(pairs));
    interrupt(&shell, "mdbx-load a/b", input.as_bytes(), "a/b/loading-*.tmp");
    interrupt(&shell, "mdbx-load -n file", input.as_bytes(), "loading-*.tmp");
}

/// Ctrl-C also ends whoever feeds the tool, and lines that just stop look like all there is.
#[test]
fn input_that_ends_with_the_signal_is_not_taken_for_whole() {
    let (shell, input) = (Shell::new(), "key\n".to_owned() + &"v".repeat(200_000) + "\n");
    Shell::fill(&shell.env("db"), "t", 1, 1);
    for _ in 0..20 {
        let mut child = shell.command("exec mdbx-load -T db").stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(input.as_bytes()).unwrap();
        shell.ok(&format!("kill -STOP {0}; kill -INT {0}", child.id()));
        drop(pipe);
        // It may have died already, and is then not yet waited for.
        shell.ok(&format!("kill -CONT {}", child.id()));
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    }
    assert_eq!(shell.env("db").read().unwrap().id(), 1);
}

#[test]
fn an_interrupted_restore_leaves_nothing() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 12, 100_000);
    shell.ok("mdbx-admin backup db - >stream");
    interrupt(&shell, "mdbx-admin restore - a/b", &shell.read("stream"), "a/b");
}
