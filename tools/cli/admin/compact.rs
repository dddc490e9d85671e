//! `mdbx-admin compact`: compaction in place.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::HumanBytes;
use mdbx_store::ReaderInfo;

use super::times::parse_duration;
use crate::launch::{Failure, say};
use crate::progress::Progress;

/// The exit status if a reader kept the work from being completed.
const HELD: u8 = 2;
/// A reader that goes sooner is not mentioned.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// Give free space back to the filesystem, while readers and writers carry on
///
/// It repacks sparse pages, moves pages towards the start of the file, and cuts the file, in a series of short
/// commits. It can be interrupted at any point. It exits with 2 if a reader kept it from finishing.
#[derive(clap::Args)]
pub struct Args {
    /// Also erase deleted data from the file
    #[arg(long)]
    scrub: bool,
    /// Pack every leaf this full, from 50 to 100 [default: 90 where inserts are random, and 100 elsewhere]
    #[arg(long, value_name = "PERCENT", value_parser = crate::fill::parse)]
    fill: Option<u8>,
    /// How long to wait for old readers, in all: seconds, or a time such as 5min
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    wait: Duration,
    /// The database
    path: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let env = crate::recovery::open_and_warn(&mdbx_store::Options::new().create(false), &args.path)?;
    let (before, bar) = (env.info()?.file_size(), Progress::new());
    let mut compaction = env.compaction()?.scrub(args.scrub).wait_for_readers(args.wait);
    if let Some(percent) = args.fill {
        compaction = compaction.fill(percent);
    }
    // The commit of the reader that is being waited for, and when to mention it.
    let mut waiting = None::<(u64, Option<Instant>)>;
    compaction.run(|compaction| {
        bar.show(compaction.progress().done(), compaction.progress().total());
        let Some(reader) = compaction.held_by() else { return };
        waiting.take_if(|(commit, _)| *commit != reader.commit_id());
        let (_, due) = waiting.get_or_insert((reader.commit_id(), Some(Instant::now() + QUIET_WAIT)));
        if due.take_if(|due| *due <= Instant::now() && args.wait > QUIET_WAIT).is_some() {
            say(format_args!("{}: waiting for {}", args.path.display(), describe(&reader)));
        }
    })?;
    drop(bar);
    let info = env.info()?;
    let (after, needed) = (info.file_size(), info.pages() * info.page_size() as u64);
    env.close()?;
    writeln!(io::stdout(), "The file had {}, and has {}.", HumanBytes(before), HumanBytes(after))?;
    if compaction.is_cut_postponed() {
        say(format_args!(
            "{}: the file is in use, and will shrink once all have closed it",
            args.path.display()
        ));
    } else if compaction.held_by().is_none() && after > needed + needed / 4 + (1 << 20) {
        say(format_args!(
            "{}: {} would do, but the file's length was set aside; `mdbx-copy --in-place` gives that back",
            args.path.display(),
            HumanBytes(needed)
        ));
    }
    let Some(reader) = compaction.held_by() else { return Ok(ExitCode::SUCCESS) };
    let unerased = if args.scrub { " and deleted data from being erased" } else { "" };
    let (path, reader) = (args.path.display(), describe(&reader));
    say(format_args!("{path}: gave up on {reader}. It keeps the file from shrinking{unerased}; see --wait"));
    Ok(HELD.into())
}

fn describe(reader: &ReaderInfo) -> String {
    let age = humantime::format_duration(reader.age());
    format!("the reader of commit {} in process {}, {age} old", reader.commit_id(), reader.pid())
}
