//! The tools' tests are shell scripts. On Windows the `bash` on the `PATH` runs them, such as Git's, and under Wine the host's does.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::os::windows::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::{env, fs, ptr};

use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};

/// What Windows says, and the words of Unix that the tests look for.
const WORDING: [(&str, &str); 13] = [
    ("The system cannot find the file specified", "No such file"),
    ("The system cannot find the path specified", "No such file"),
    ("Cannot create a file when that file already exists", "File exists"),
    ("lmdb: Access is denied", "lmdb: Is a directory"),
    ("File not found", "No such file"),
    ("Path not found", "No such file"),
    ("File already exists", "File exists"),
    ("Disk full", "No space left"),
    // Wine has no code for a limit of the host on a file's size.
    ("General failure", "File too large"),
    ("lmdb: Access denied", "lmdb: Is a directory"),
    (r"\data.mdb", "/data.mdb"),
    (r"\lock.mdb", "/lock.mdb"),
    (r"backups\", "backups/"),
];

fn tools() -> &'static str {
    env!("CARGO_BIN_EXE_mdbx-stat").strip_suffix("mdbx-stat.exe").unwrap()
}

/// For a script that is one tool and plain words. Only without a shell has the test a process to watch.
pub fn lone_tool(script: &str, dir: &Path) -> Option<Command> {
    let mut words = script.split(' ').skip_while(|word| *word == "exec");
    let tool = words.next().filter(|tool| tool.starts_with("mdbx-"))?;
    let mut command = Command::new(format!("{}{tool}.exe", tools()));
    command.args(words).current_dir(dir).stdin(Stdio::null());
    Some(command)
}

/// Only Wine's host can limit a file's size, or has a device that is full.
pub fn cannot_run(script: &str) -> bool {
    host_spawner().is_none() && (script.contains("ulimit") || script.contains("/dev/full"))
}

pub fn run(script: &str, dir: &Path, fixtures: &Path) -> Output {
    let streams = tempfile::tempdir().unwrap();
    let [dir, fixtures, kept] = [dir, fixtures, streams.path()].map(for_shell);
    let loader = if host_spawner().is_some() { "\"$WINELOADER\"" } else { "" };
    let functions = ["admin", "chk", "copy", "drop", "dump", "load", "stat"]
        .map(|tool| format!("mdbx-{tool}() {{ {loader} '{}mdbx-{tool}.exe' \"$@\"; }}\n", tools()));
    let start = format!("exec </dev/null >'{kept}/out' 2>'{kept}/err'; FIXTURES='{fixtures}'\n");
    // In a file, the script is safe from the quoting of a command line.
    fs::write(streams.path().join("script"), start + &functions.concat() + script).unwrap();
    // Another thread may have the host's working directory elsewhere just now, so the shell must not start in that.
    let words = ["env", "-C", &dir, "bash", "-eo", "pipefail", &format!("{kept}/script")];
    let status = match host_spawner() {
        Some(spawn) => run_on_host(spawn, &words),
        None => Command::new(words[0]).args(&words[1..]).status().unwrap().code().unwrap() as u32,
    };
    let [stdout, stderr] = ["out", "err"].map(|name| fs::read(streams.path().join(name)).unwrap());
    let stderr = String::from_utf8_lossy(&stderr).into_owned();
    let stderr = WORDING.iter().fold(stderr, |text, (windows, unix)| text.replace(windows, unix));
    Output { status: ExitStatus::from_raw(status), stdout, stderr: stderr.into() }
}

/// Under Wine, paths that cargo gave are the host's already.
fn for_shell(path: &Path) -> String {
    let path = path.to_str().unwrap().replace('\\', "/");
    match path.split_once(":/").filter(|_| host_spawner().is_some()) {
        Some((drive, rest)) => {
            format!("{}/dosdevices/{}:/{rest}", env::var("WINEPREFIX").unwrap(), drive.to_lowercase())
        }
        None => path,
    }
}

type Spawn = unsafe extern "system" fn(words: *const *const c_char, waits: i32) -> u32;

/// Only Wine has this function. `CreateProcess` starts the host's programs too, but cannot wait for them.
fn host_spawner() -> Option<Spawn> {
    // SAFETY: the names are terminated, and Wine's function has this signature.
    unsafe {
        let library = GetModuleHandleA(c"ntdll".as_ptr().cast());
        let spawn = GetProcAddress(library, c"__wine_unix_spawnvp".as_ptr().cast())?;
        Some(std::mem::transmute::<unsafe extern "system" fn() -> isize, Spawn>(spawn))
    }
}

/// Gives the exit status.
fn run_on_host(spawn: Spawn, words: &[&str]) -> u32 {
    let words = Vec::from_iter(words.iter().map(|word| CString::new(*word).unwrap()));
    let pointers = Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([ptr::null()]));
    // SAFETY: the words and the list are terminated.
    unsafe { spawn(pointers.as_ptr(), 1) }
}
