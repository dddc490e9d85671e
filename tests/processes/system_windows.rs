//! The system calls that the standard library lacks, on Windows.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, HandleOrInvalid, HandleOrNull, OwnedHandle};
use std::process::{self, ExitStatus, Stdio};
use std::time::Duration;

use windows_sys::Win32::Storage::FileSystem::PIPE_ACCESS_DUPLEX;
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_TERMINATE, TerminateProcess};

/// The standard library kills with 1, which is also how a worker fails.
const KILLED: u32 = 137;

pub type Socket = File;

/// This end, and the standard input of a child. A pipe has no timeout.
pub fn socket_pair(_timeout: Duration) -> (Socket, Stdio) {
    let name = format!(r"\\.\pipe\mdbx-store-test-{:x}", fastrand::u128(..));
    let wide: Vec<_> = name.encode_utf16().chain([0]).collect();
    // SAFETY: the name is NUL-terminated, and the handle is new.
    let ours = unsafe {
        let mode = PIPE_REJECT_REMOTE_CLIENTS;
        HandleOrInvalid::from_raw_handle(CreateNamedPipeW(
            wide.as_ptr(),
            PIPE_ACCESS_DUPLEX,
            mode,
            1,
            4096,
            4096,
            0,
            std::ptr::null(),
        ))
    };
    let theirs = File::options().read(true).write(true).open(name).unwrap();
    (OwnedHandle::try_from(ours).unwrap().into(), theirs.into())
}

pub fn standard_input() -> File {
    io::stdin().as_handle().try_clone_to_owned().unwrap().into()
}

pub fn kill(pid: u32) {
    // SAFETY: the calls take no pointers, and the handle is new.
    unsafe {
        let process =
            OwnedHandle::try_from(HandleOrNull::from_raw_handle(OpenProcess(PROCESS_TERMINATE, 0, pid)));
        TerminateProcess(process.unwrap().as_raw_handle(), KILLED);
    }
}

/// It may have ended already.
pub fn kill_child(child: &mut process::Child) {
    // SAFETY: the handle is open.
    unsafe { TerminateProcess(child.as_raw_handle(), KILLED) };
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.code() == Some(KILLED as i32)
}
