//! Making, setting up, copying and closing an environment.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;

use mdbx_store::{CopyOptions, raw};

use super::arguments::{give, shared, text};
use crate::abi::*;
use crate::broken_pipe::SigpipeHeld;
use crate::code::{Code, INVALID_ARGUMENT, READ_ONLY, guard, require};
use crate::env::{check_place, path_of};
use crate::txn::Environment;
use crate::variant::LmdbVariant;
use crate::{orphans, reader_registry};

/// Makes an environment that is not open yet.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_create(env: *mut *mut Environment) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { create_environment(env, LmdbVariant::Released) }
}

/// Like [`mdb_env_create`], for a caller that expects another build of LMDB.
pub unsafe fn create_environment(env: *mut *mut Environment, variant: LmdbVariant) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(env, || Ok(Box::into_raw(Box::new(Environment::new(variant))))) })
}

/// Opens or creates the database.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_open(
    env: *mut Environment,
    path: *const c_char,
    flags: c_uint,
    mode: libc::mode_t,
) -> c_int {
    #[allow(clippy::useless_conversion, reason = "it has 16 bits on macOS")]
    let mode = u32::from(mode);
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env)?.open(text(path).ok_or(INVALID_ARGUMENT)?, flags, mode) })
}

/// Syncs, closes and frees the environment.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_close(env: *mut Environment) {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        orphans::close(shared(env)?);
        reader_registry::close(shared(env)?);
        drop(Box::from_raw(env));
        Ok(())
    });
}

/// Makes deferred commits durable.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_sync(env: *mut Environment, force: c_int) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let env = shared(env)?;
        require(env.flags() & MDB_RDONLY == 0, READ_ONLY)?;
        if force != 0 || env.flags() & MDB_NOSYNC == 0 {
            env.database()?.engine.sync()?;
        }
        Ok(())
    })
}

/// Copies the last commit to a new database.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_copy(env: *mut Environment, path: *const c_char) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { mdb_env_copy2(env, path, 0) }
}

/// The same, with flags.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_copy2(env: *mut Environment, path: *const c_char, flags: c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let (env, path) = (shared(env)?, path_of(text(path).ok_or(INVALID_ARGUMENT)?));
        let is_single_file = env.flags() & MDB_NOSUBDIR != 0;
        check_place(path, is_single_file)?;
        let options = CopyOptions::new().compact(flags & MDB_CP_COMPACT != 0).single_file(is_single_file);
        Ok(env.database()?.engine.read()?.copy_to(path, options)?)
    })
}

/// Writes a copy of the last commit to a descriptor.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_copyfd(env: *mut Environment, fd: c_int) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { mdb_env_copyfd2(env, fd, 0) }
}

/// The same, with flags.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_copyfd2(env: *mut Environment, fd: c_int, flags: c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(fd >= 0, Code(libc::EBADF))?;
        let (file, _held) = (ManuallyDrop::new(File::from_raw_fd(fd)), SigpipeHeld::new());
        let options = CopyOptions::new().compact(flags & MDB_CP_COMPACT != 0);
        Ok(shared(env)?.database()?.engine.read()?.copy_to_writer(&*file, options)?)
    })
}

/// Sets or clears flags that may change while it is open.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_set_flags(env: *mut Environment, flags: c_uint, onoff: c_int) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env)?.set_flags(flags, onoff != 0) })
}

/// Returns the flags.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_get_flags(env: *mut Environment, flags: *mut c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(flags, || Ok(shared(env)?.flags())) })
}

/// Returns the path that was opened, or null.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_get_path(env: *mut Environment, path: *mut *const c_char) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        give(path, || Ok(shared(env)?.database().map_or(std::ptr::null(), |database| database.path.as_ptr())))
    })
}

/// Returns the descriptor of the data file, or -1.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_get_fd(env: *mut Environment, fd: *mut c_int) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        give(fd, || {
            Ok(shared(env)?.database().map_or(-1, |database| raw::data_file(&database.engine).as_raw_fd()))
        })
    })
}

/// Sets the quota.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_set_mapsize(env: *mut Environment, size: usize) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env)?.set_map_size(size as u64) })
}

/// Sets the size of the reader table.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_set_maxreaders(env: *mut Environment, readers: c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env)?.set_max_readers(readers) })
}

/// Returns the size of the reader table.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_get_maxreaders(env: *mut Environment, readers: *mut c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(readers, || Ok(shared(env)?.max_readers())) })
}

/// Sets how many named tables can have a handle at once.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_set_maxdbs(env: *mut Environment, dbs: MDB_dbi) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env)?.set_max_tables(dbs) })
}

/// The longest key, and the longest duplicate.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_get_maxkeysize(env: *mut Environment) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    let env = unsafe { shared(env) };
    let variant = env.map_or(LmdbVariant::Released, |env| env.variant);
    let database = env.and_then(|env| env.database());
    database.map_or_else(|_| variant.max_key(variant.page_size()), |database| database.max_key) as c_int
}

/// Keeps a pointer for the caller.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_set_userctx(env: *mut Environment, context: *mut c_void) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env).map(|env| env.context.store(context, Relaxed)) })
}

/// Returns that pointer back.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_get_userctx(env: *mut Environment) -> *mut c_void {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { shared(env).map_or(std::ptr::null_mut(), |env| env.context.load(Relaxed)) }
}

/// The function is never called, since no failure here aborts the process.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_set_assert(env: *mut Environment, _function: *const c_void) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env).map(drop) })
}
