//! The small program in `main.rs`, as the supervisor carries it.

pub mod call;

/// Where it is inside a sandbox.
pub const PLACE: &str = "/run/assent/bin/assent";
pub const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/front"));

#[cfg(test)]
mod tests {
    use std::io::{self, Write};
    use std::os::unix::net::UnixStream;

    use super::call::finish;

    fn hear(answer: &str) -> io::Result<(bool, String)> {
        let (caller, mut supervisor) = UnixStream::pair()?;
        supervisor.write_all(answer.as_bytes())?;
        drop(supervisor);
        finish(caller, io::empty())
    }

    #[test]
    fn an_answer_counts_only_when_it_is_whole() {
        let answer = "y{\"decision\":\"block\"}\0";
        assert_eq!(hear(answer).unwrap(), (true, r#"{"decision":"block"}"#.into()));
        assert_eq!(hear("n\0").unwrap(), (false, String::new()));
        assert_eq!(hear("etoo long\0").unwrap_err().to_string(), "too long");
        (0..answer.len()).for_each(|cut| assert!(hear(&answer[..cut]).is_err()));
    }
}
