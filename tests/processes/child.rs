//! Starting this test program again, as a [puppet](crate::puppet) or to run one test alone.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use crate::system;

/// Names the database of a puppet.
pub const DATABASE: &str = "MDBX_STORE_TEST_DATABASE";
const ALONE: &str = "MDBX_STORE_TEST_ALONE";
/// Only so that a deadlock fails its test instead of hanging it.
const PATIENCE: Duration = Duration::from_secs(240);

/// Names a build of this program for another platform, which then plays the puppets.
const OTHER_BUILD: &str = "MDBX_STORE_TEST_PUPPET";

fn this_program(wrapper: &[&str], test: &str) -> Command {
    let other = env::var_os(OTHER_BUILD).filter(|_| test == "puppet::obey");
    let mut command = Command::new(other.unwrap_or_else(|| env::current_exe().unwrap().into()));
    if !wrapper.is_empty() {
        command = Command::new("env");
        command.args(wrapper).arg(env::current_exe().unwrap());
    }
    command.args(["--exact", test, "--include-ignored", "--nocapture"]);
    command
}

/// Runs the body of the calling test in a process of its own, where it may fork or set limits.
pub fn alone(test: impl FnOnce()) {
    alone_under(&[], test);
}

/// The same, started through a command such as `unshare`.
pub fn alone_under(wrapper: &[&str], test: impl FnOnce()) {
    if env::var_os(ALONE).is_some() {
        return test();
    }
    let output = this_program(wrapper, thread::current().name().unwrap()).env(ALONE, "1").output().unwrap();
    let passed = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(passed, "{}: {stderr}", output.status);
    crate::skipping::adopt_skips(&stderr);
}

pub struct Child {
    process: process::Child,
    socket: BufReader<system::Socket>,
}

impl Child {
    /// A puppet that has not opened the database yet.
    pub fn spawn(path: &Path) -> Child {
        Child::spawn_under(&[], path)
    }

    pub fn spawn_under(wrapper: &[&str], path: &Path) -> Child {
        let (ours, theirs) = system::socket_pair(PATIENCE);
        let mut command = this_program(wrapper, "puppet::obey");
        command.env(DATABASE, path).stdin(theirs).stdout(Stdio::null());
        if !wrapper.is_empty() {
            // `unshare` complains when it passes on a kill.
            command.stderr(Stdio::null());
        }
        Child { process: command.spawn().unwrap(), socket: BufReader::new(ours) }
    }

    /// A puppet that has carried out these orders.
    pub fn after(path: &Path, orders: &[&str]) -> Child {
        let mut child = Child::spawn(path);
        orders.iter().for_each(|order| _ = child.run(order));
        child
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn send(&mut self, order: &str) {
        // A background thread may have burnt the fuse, which `receive` then tells.
        let _ = self.socket.get_mut().write_all(format!("{order}\n").as_bytes());
    }

    /// The answer or the error of the oldest open order, or `None` if the puppet has died.
    pub fn receive(&mut self) -> Option<Result<u64, String>> {
        let mut line = String::new();
        match self.socket.read_line(&mut line) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return None,
            result => result.expect("the child hangs"),
        };
        line.strip_suffix('\n').map(|answer| answer.parse().map_err(|_| answer.to_owned()))
    }

    pub fn attempt(&mut self, order: &str) -> Result<u64, String> {
        self.send(order);
        self.receive().unwrap_or_else(|| panic!("`{order}` ended the child: {:?}", self.process.wait()))
    }

    #[track_caller]
    pub fn run(&mut self, order: &str) -> u64 {
        self.attempt(order).expect(order)
    }

    /// Kills the puppet, which must not have ended in any other way.
    pub fn kill(mut self) {
        system::kill_child(&mut self.process);
        let status = self.process.wait().unwrap();
        assert!(system::was_killed(status), "{status}: {:?}", self.receive());
    }

    /// What the puppet has forked lives on until this is dropped.
    pub fn kill_but_keep_socket(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Kills a puppet that runs under a wrapper, and waits for both.
    pub fn kill_inner(mut self) {
        system::kill(self.run("outer-pid") as u32);
        self.process.wait().unwrap();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
