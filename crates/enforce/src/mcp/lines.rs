//! Messages as lines on a pipe or socket.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::{Semaphore, SemaphorePermit};

/// A longer line waits for a turn, so that many streams cannot each hold one.
const SHORT: usize = 256 << 10;
pub(super) static CLIENT_TURNS: Semaphore = Semaphore::const_new(4);
pub(super) static SERVER_TURNS: Semaphore = Semaphore::const_new(2);

pub(super) struct Reader {
    stream: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    line: Vec<u8>,
    limit: usize,
    turns: &'static Semaphore,
    /// Lasts until the next line is asked for.
    turn: Option<SemaphorePermit<'static>>,
}

pub(super) struct Writer(Box<dyn AsyncWrite + Send + Unpin>);

pub(super) enum Line {
    Whole(Vec<u8>),
    TooLong,
}

impl Reader {
    pub fn new(from: OwnedFd, limit: usize, turns: &'static Semaphore) -> io::Result<Self> {
        let stream: Box<dyn AsyncRead + Send + Unpin> = match socket(from)? {
            Ok(socket) => Box::new(socket),
            Err(file) => Box::new(pipe::Receiver::from_file(file)?),
        };
        Ok(Self { stream: BufReader::with_capacity(64 << 10, stream), line: Vec::new(), limit, turns, turn: None })
    }

    /// The next line that is not blank, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            if self.line.len() <= SHORT {
                self.turn = None;
            } else if self.turn.is_none() {
                self.turn = self.turns.acquire().await.ok();
            }
            let read = self.stream.fill_buf().await.unwrap_or_default();
            let (at_end, end) = (read.is_empty(), read.iter().position(|byte| *byte == b'\n'));
            let piece = &read[..end.unwrap_or(read.len())];
            if self.line.len() <= self.limit {
                self.line.extend_from_slice(piece);
            }
            let used = piece.len() + usize::from(end.is_some());
            self.stream.consume(used);
            if end.is_some() || at_end {
                let line = std::mem::take(&mut self.line);
                match line.len() {
                    length if length > self.limit => return Some(Line::TooLong),
                    _ if !line.trim_ascii().is_empty() => return Some(Line::Whole(line)),
                    _ if at_end => return None,
                    _ => {}
                }
            }
        }
    }
}

impl Writer {
    pub fn new(to: OwnedFd) -> io::Result<Self> {
        Ok(Self(match socket(to)? {
            Ok(socket) => Box::new(socket),
            Err(file) => Box::new(pipe::Sender::from_file(file)?),
        }))
    }

    pub async fn write(&mut self, mut line: String) -> io::Result<()> {
        line.push('\n');
        self.0.write_all(line.as_bytes()).await
    }

    pub async fn close(mut self) {
        self.0.shutdown().await.ok();
    }
}

fn socket(fd: OwnedFd) -> io::Result<Result<UnixStream, File>> {
    let file = File::from(fd);
    if !file.metadata()?.file_type().is_socket() {
        return Ok(Err(file));
    }
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket).map(Ok)
}
