//! `mdbx-admin quota`: shows, sets or lifts the quota.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use mdbx_store::Options;

use crate::launch::{Failure, say};

/// Show the quota, set it, or lift it
///
/// The quota limits the bytes of the pages that hold data. A C program's map size is stored as one. Without SIZE it
/// is printed in bytes, or as "none".
#[derive(clap::Args)]
pub struct Args {
    /// The database
    path: PathBuf,
    /// Bytes, with or without a unit (500MB, 1.5GiB), or "none"
    #[arg(value_parser = parse_quota)]
    size: Option<Quota>,
}

#[derive(Clone, Copy)]
struct Quota(Option<u64>);

fn parse_quota(text: &str) -> Result<Quota, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Quota(None));
    }
    match parse_size::parse_size(text) {
        Ok(0) => Err("a quota of 0 would refuse all data; \"none\" lifts the quota".into()),
        Ok(bytes) => Ok(Quota(Some(bytes))),
        Err(error) => Err(format!("{error}; give a size such as 500MB or 1.5GiB, or \"none\"")),
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let Some(Quota(quota)) = args.size else {
        let quota =
            crate::recovery::open_and_warn(&Options::new().read_only(true), &args.path)?.info()?.quota();
        writeln!(io::stdout(), "{}", quota.map_or("none".into(), |bytes| bytes.to_string()))?;
        return Ok(ExitCode::SUCCESS);
    };
    let env = crate::recovery::open_and_warn(&Options::new().create(false), &args.path)?;
    let mut txn = env.write()?;
    txn.set_quota(quota)?;
    txn.commit()?;
    let info = env.info()?;
    env.close()?;
    let used = (info.pages() - info.free_pages() - info.log_pages()) * info.page_size() as u64;
    if quota.is_some_and(|quota| quota < used) {
        say(format_args!(
            "warning: the data takes {used} bytes already, so writes that add a page will fail"
        ));
    }
    Ok(ExitCode::SUCCESS)
}
