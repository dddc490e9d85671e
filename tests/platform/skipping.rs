//! A test that needs what the machine lacks passes, and says that it was skipped.
//!
//! The harness hides what a passing test prints. So under `CI=true`, the program lists its skipped tests as it exits.

#![allow(unsafe_code)]

use std::io::{self, Write};
use std::sync::{Mutex, Once};
use std::{env, thread};

/// Each line of the list starts with this, and CI gathers them by it.
const MARK: &str = "skipped: ";

static LIST: Mutex<String> = Mutex::new(String::new());

pub fn skip(reason: &str) {
    note(&format!("{MARK}{}: {reason}", thread::current().name().unwrap_or("a test")));
}

/// Takes over the skips of a test that ran in a process of its own.
#[allow(dead_code, reason = "not every program runs tests so")]
pub fn adopt_skips(stderr: &str) {
    stderr.lines().filter(|line| line.starts_with(MARK)).for_each(note);
}

fn note(line: &str) {
    extern "C" fn list() {
        let _ = io::stderr().write_all(LIST.lock().unwrap().as_bytes());
    }
    static ONCE: Once = Once::new();
    if env::var("CI").is_ok_and(|value| value == "true") {
        *LIST.lock().unwrap() += &format!("{line}\n");
        // SAFETY: the function uses only a static and standard error.
        ONCE.call_once(|| assert_eq!(unsafe { libc::atexit(list) }, 0));
    } else {
        eprintln!("{line}");
    }
}
