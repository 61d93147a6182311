//! The `assent` on a sandbox's `PATH`. It answers hooks, and becomes the whole program for anything else.
//!
//! A hook runs before and after every tool call, and loading the whole program takes several times as long as the
//! decision. So this one uses only `std`: `build.rs` compiles it, and the supervisor carries it inside itself.

mod call;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use call::{BLOCK, SOCKET, WHOLE_PROGRAM};

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let done = match &words.iter().map(|word| word.to_str()).collect::<Vec<_>>()[..] {
        [Some("hook"), Some(dialect @ ("claude" | "codex" | "gemini"))] => hook(dialect),
        _ => Err(Command::new(WHOLE_PROGRAM).args(&words).exec()),
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    writeln!(io::stderr(), "assent: error: {error}").ok();
    BLOCK.into()
}

fn hook(dialect: &str) -> io::Result<()> {
    let unreachable = |error| io::Error::other(format!("the run's supervisor cannot be reached: {error}"));
    let mut stream = UnixStream::connect(SOCKET).map_err(unreachable)?;
    stream.write_all(format!("{{\"verb\":\"hook\",\"dialect\":\"{dialect}\"}}\n").as_bytes())?;
    let (_, text) = call::finish(stream, io::stdin().lock())?;
    io::stdout().write_all(text.as_bytes())
}
