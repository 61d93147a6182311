//! Reads server-sent events.

use std::collections::VecDeque;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Events {
    /// Where a broken stream can be taken up again, and after how long.
    pub last_id: Option<Vec<u8>>,
    pub retry: Option<Duration>,
    pub ready: VecDeque<Vec<u8>>,
    line: Vec<u8>,
    data: Vec<u8>,
    id: Option<Vec<u8>>,
    after_return: bool,
}

impl Events {
    pub fn push(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let after_return = std::mem::replace(&mut self.after_return, piece.ends_with(b"\r"));
            match piece {
                b"\n" if after_return => {}
                [rest @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(rest);
                    self.end_line();
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
    }

    /// The size of the event that is still arriving.
    pub fn held(&self) -> usize {
        self.line.len() + self.data.len()
    }

    pub fn forget_partial(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::default() };
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            self.last_id = self.id.take().or(self.last_id.take());
            let data = std::mem::take(&mut self.data);
            self.ready.extend(Some(data).filter(|data| !data.trim_ascii().is_empty()));
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data.trim_ascii_start());
        } else if let Some(id) = line.strip_prefix(b"id:") {
            self.id = Some(id.trim_ascii().into());
        } else if let Some(millis) = line.strip_prefix(b"retry:") {
            let millis = String::from_utf8_lossy(millis).trim().parse().ok();
            self.retry = millis.map(Duration::from_millis).or(self.retry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_ending_and_any_cut_give_the_same_events() {
        let text =
            "\u{feff}retry: 5\n: hello\nid: 1\ndata:\n\nevent: message\ndata: {\"a\":\ndata:1}\n\nid: 2\ndata: {";
        for ending in ["\n", "\r\n", "\r"] {
            for size in 1..20 {
                let mut events = Events::default();
                text.replace('\n', ending).as_bytes().chunks(size).for_each(|it| events.push(it));
                assert_eq!(events.ready, [b"{\"a\":1}"]);
                assert_eq!(events.last_id.as_deref(), Some(&b"1"[..]));
                assert_eq!(events.retry, Some(Duration::from_millis(5)));
            }
        }
    }
}
