//! Versions, texts, statistics and readers.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};

use mdbx_store::raw;

use super::arguments::{give, shared};
use crate::abi::*;
use crate::code::{self, Code, guard, require};
use crate::table;
use crate::txn::Environment;

/// The release of LMDB whose interface this is.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_version(
    major: *mut c_int,
    minor: *mut c_int,
    patch: *mut c_int,
) -> *const c_char {
    // SAFETY: the caller keeps the crate's contract.
    unsafe {
        for (place, number) in [(major, 0), (minor, 9), (patch, 35)] {
            let _ = give(place, || Ok(number));
        }
        c"LMDB 0.9.35: (mdbx-store)".as_ptr()
    }
}

/// The text of a return code.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_strerror(code: c_int) -> *const c_char {
    // SAFETY: `strerror` takes any number.
    unsafe { code::text(code).map_or_else(|| libc::strerror(code).cast_const(), |text| text.as_ptr()) }
}

/// Returns the size of the main table at the last commit.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_stat(env: *mut Environment, stat: *mut MDB_stat) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        give(stat, || {
            let info = shared(env)?.database()?.engine.info()?;
            let (main, tables) = raw::last_commit(&info);
            let names = if table::can_list_tables(&raw::layout(&main)) { tables } else { 0 };
            Ok(table::stat(info.page_size(), main.stats(), names))
        })
    })
}

/// Returns facts about the file and its readers.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_env_info(env: *mut Environment, info: *mut MDB_envinfo) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        give(info, || {
            let env = shared(env)?;
            let info = env.database()?.engine.info()?;
            Ok(MDB_envinfo {
                me_mapaddr: std::ptr::null_mut(),
                me_mapsize: env.map_size.shown(&info) as usize,
                me_last_pgno: env.map_size.taken_pages(&info).saturating_sub(1) as usize,
                me_last_txnid: info.commit_id() as usize,
                me_maxreaders: env.max_readers(),
                me_numreaders: info.reader_slots_used() as c_uint,
            })
        })
    })
}

/// Calls `print` with each line of the reader table, until it returns less than 0.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_reader_list(
    env: *mut Environment,
    print: Option<MDB_msg_func>,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let (Ok(env), Some(print)) = (shared(env), print) else { return Err(Code(-1)) };
        let readers = env.database().ok().map(|database| database.engine.readers()).transpose()?;
        let heading = match readers.as_deref() {
            None => "(no reader locks)\n",
            Some([]) => "(no active readers)\n",
            Some(_) => "    pid     thread     txnid\n",
        };
        let rows = readers
            .iter()
            .flatten()
            .map(|reader| format!("{:10} {:x} {}\n", reader.pid(), reader.thread(), reader.commit_id()));
        let mut code = 0;
        for line in [heading.to_owned()].into_iter().chain(rows).flat_map(CString::new) {
            code = print(line.as_ptr(), context);
            require(code >= 0, Code(code))?;
        }
        require(code == 0, Code(code))
    })
}

/// Frees the reader slots of dead processes, and gives their number.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_reader_check(env: *mut Environment, dead: *mut c_int) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let cleared =
            shared(env)?.database().map_or(Ok(0), |database| database.engine.clear_stale_readers())?;
        let _ = give(dead, || Ok(cleared as c_int));
        Ok(())
    })
}
