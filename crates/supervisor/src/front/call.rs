//! The caller's side of a sandbox's socket, which the front program and the whole program share.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

pub const SOCKET: &str = "/run/assent/socket";
pub const WHOLE_PROGRAM: &str = "/run/assent/libexec/assent";
/// Every client blocks the call when a hook exits with this and says why.
pub const BLOCK: u8 = 2;

/// An answer is one of these, a text, and [`END`].
pub const YES: char = 'y';
pub const NO: char = 'n';
pub const FAULT: char = 'e';
/// A hook that prints nothing allows the call, so an answer that was cut off must not pass for an empty one.
pub const END: char = '\0';

/// Sends all of `input` after a verb, and gives the answer: yes or no, and a text.
pub fn finish(mut stream: UnixStream, mut input: impl Read) -> io::Result<(bool, String)> {
    // The supervisor may have answered before the end, to say that the input is too long. Reading then ends in a reset.
    let sent = io::copy(&mut input, &mut stream).and_then(|_| stream.shutdown(Shutdown::Write));
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok();
    let mut answer = answer.strip_suffix(END).unwrap_or_default().chars();
    match answer.next() {
        Some(mark @ (YES | NO)) => Ok((mark == YES, answer.as_str().into())),
        Some(FAULT) => Err(io::Error::other(answer.as_str())),
        _ => sent.and(Err(io::Error::other("the supervisor did not answer"))),
    }
}
