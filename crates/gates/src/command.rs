//! What the end of a gate's command proves. Only its exit status counts, never how its output reads.

use std::collections::VecDeque;

use assent_core::text::shorten;
use assent_core::{Evidence, GateResult};
use assent_sandbox::Exit;

/// How much of the start and of the end of an output is kept.
const HEAD_BYTES: usize = 8 << 10;
const TAIL_BYTES: usize = 56 << 10;

pub struct Finished {
    pub exit: Exit,
    /// Standard output, and standard error unless that was kept apart.
    pub output: String,
    pub errors: String,
    /// Whether it read all of its standard input.
    pub read_all_input: bool,
}

pub fn judge_command(finished: &Finished) -> Evidence {
    let (result, summary) = match finished.exit {
        Exit::Code(0) => (GateResult::Pass, "exited with 0".to_owned()),
        // These are the shell's own codes for a program that it could not start, or that was killed.
        Exit::Code(126 | 127) => (GateResult::Unknown, "a program is missing or cannot be executed".to_owned()),
        Exit::Code(code @ 129..=159) => (GateResult::Unknown, format!("was killed by signal {}", code - 128)),
        Exit::Code(code) => (GateResult::Fail, format!("exited with {code}")),
        Exit::Signal(signal) => (GateResult::Unknown, format!("was killed by signal {signal}")),
        Exit::TimedOut => (GateResult::Unknown, "ran past its timeout".to_owned()),
    };
    let exit = if let Exit::Code(code) = finished.exit { Some(code) } else { None };
    Evidence { exit, output: [finished.errors.as_str(), &finished.output].concat(), ..Evidence::new(result, summary) }
}

/// Keeps both ends of an output of any length.
#[derive(Default)]
pub struct Transcript {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Transcript {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES)).len();
    }

    /// The last line with anything on it, to show progress.
    pub fn last_line(&self) -> String {
        let backwards =
            self.tail.iter().rev().chain(self.head.iter().rev()).skip_while(|byte| byte.is_ascii_whitespace());
        let mut line: Vec<u8> = backwards.take_while(|byte| !b"\r\n".contains(byte)).copied().collect();
        line.reverse();
        shorten(&String::from_utf8_lossy(&line), 1000).into()
    }

    pub fn text(&self) -> String {
        let (mut head, mut tail) = (self.head.clone(), Vec::from(self.tail.clone()));
        if self.dropped > 0 {
            // Whole lines only: half of a secret would not be recognised and masked.
            head.truncate(head.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1));
            tail.drain(..tail.iter().position(|byte| *byte == b'\n').map_or(tail.len(), |at| at + 1));
            head.extend(format!("[… {} or more bytes left out …]\n", self.dropped).bytes());
        }
        String::from_utf8_lossy(&[head, tail].concat()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_output_keeps_whole_lines_from_both_ends() {
        let mut transcript = Transcript::default();
        (0..100_000).for_each(|number| transcript.push(format!("line {number}\n").as_bytes()));
        let text = transcript.text();
        assert!(text.starts_with("line 0\n") && text.ends_with("line 99999\n") && text.len() < 66_000);
        assert_eq!(text.lines().filter(|line| !line.starts_with("line ")).count(), 1);
        assert_eq!(transcript.last_line(), "line 99999");
    }
}
