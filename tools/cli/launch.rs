//! What every tool does around its job: parse the command line, generate its manual, and choose an exit status.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Arg, ArgAction, Command, Parser, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use mdbx_store::{Error, ErrorKind};

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

/// Why a tool stopped.
pub enum Failure {
    /// Whoever read the output has gone, and wants no message.
    ClosedPipe,
    Message(String),
}

impl Failure {
    /// Blames `path`, unless the error names a path of its own.
    pub fn at(path: &Path, error: impl Into<Error>) -> Failure {
        let error = error.into();
        match error.kind() {
            ErrorKind::Io(cause) if is_closed_pipe(cause) => Failure::ClosedPipe,
            _ if error.path().is_some() => Failure::Message(error.to_string()),
            _ => Failure::Message(format!("{}: {error}", path.display())),
        }
    }
}

fn is_closed_pipe(error: &io::Error) -> bool {
    /// Windows gives this for a named pipe, and the standard library has no kind for it.
    const PIPE_NOT_CONNECTED: i32 = 233;
    error.kind() == io::ErrorKind::BrokenPipe
        || cfg!(windows) && error.raw_os_error() == Some(PIPE_NOT_CONNECTED)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Message(error.to_string())
    }
}

/// The tools use `?` on a bare I/O error only where they print.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::at(Path::new("standard output"), error)
    }
}

/// Parses the command line and runs `job`. Bad usage and failure both exit with `failure_status`.
pub fn launch<A: Parser>(failure_status: u8, job: fn(A) -> Result<ExitCode, Failure>) -> ExitCode {
    match parse_and_run(failure_status, job) {
        Ok(status) => status,
        Err(Failure::ClosedPipe) => CLOSED_PIPE.into(),
        Err(Failure::Message(message)) => {
            say(message);
            failure_status.into()
        }
    }
}

fn parse_and_run<A: Parser>(
    usage_status: u8,
    job: fn(A) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    let parsed = command::<A>().try_get_matches();
    let args = match parsed {
        Ok(matches) => match matches.get_one::<Generated>("generate") {
            Some(&what) => return generate(what, command::<A>()),
            None => A::from_arg_matches(&matches),
        },
        Err(error) => Err(error),
    };
    match args {
        Ok(args) => job(args),
        Err(usage) if usage.use_stderr() => {
            let _ = usage.print();
            Ok(usage_status.into())
        }
        Err(help) => Ok(help.print().map(|()| ExitCode::SUCCESS)?),
    }
}

fn command<A: Parser>() -> Command {
    let generate = Arg::new("generate")
        .long("generate")
        .value_name("WHAT")
        .help("Print the man page, or completions for a shell")
        .value_parser(clap::value_parser!(Generated))
        .action(ArgAction::Set)
        .exclusive(true);
    A::command().version(env!("CARGO_PKG_VERSION")).args_override_self(true).arg(generate)
}

#[derive(Clone, Copy, ValueEnum)]
enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
}

fn generate(what: Generated, mut command: Command) -> Result<ExitCode, Failure> {
    let mut text = Vec::new();
    let name = env!("CARGO_BIN_NAME");
    match what {
        Generated::Man => write_manual(command, &mut text)?,
        Generated::Bash => clap_complete::generate(Shell::Bash, &mut command, name, &mut text),
        Generated::Zsh => clap_complete::generate(Shell::Zsh, &mut command, name, &mut text),
        Generated::Fish => clap_complete::generate(Shell::Fish, &mut command, name, &mut text),
    }
    let mut out = io::stdout();
    out.write_all(&text)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// One page, on which each subcommand has a section.
fn write_manual(mut command: Command, out: &mut Vec<u8>) -> io::Result<()> {
    if !command.has_subcommands() {
        return Man::new(command).render(out);
    }
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    for subcommand in command.get_subcommands() {
        let (section, mut text) = (Man::new(subcommand.clone()), Vec::new());
        section.render_synopsis_section(&mut text)?;
        section.render_description_section(&mut text)?;
        section.render_options_section(&mut text)?;
        writeln!(out, ".SH {}", subcommand.get_name().to_uppercase())?;
        out.extend(String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS ").bytes());
    }
    page.render_extra_section(out)?;
    page.render_version_section(out)
}

/// Prints one line on standard error, after the tool's name.
pub fn say(message: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "{}: {}", env!("CARGO_BIN_NAME"), OneLine(&message.to_string()));
}

/// Whether a character could command a terminal, end a line, or change the direction of the text after it.
pub fn is_unsafe_to_print(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the unsafe characters that a path may bring into a message.
struct OneLine<'a>(&'a str);

impl Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|c| if is_unsafe_to_print(c) { c.escape_default().fmt(f) } else { c.fmt(f) })
    }
}
