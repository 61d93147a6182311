//! Messages between the caller, init and the command. All are the same binary, so the format
//! needs no version.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Exit, Mount, Plan};

/// What the launcher is sent: any number of mounts, and then the plan that they join.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Mount(Mount),
    Build(Box<Plan>),
}

/// Follows the plan, with a descriptor for each [`Stream::Pipe`]. Init answers with
/// `Result<Enforced>`, and the terminal's master side if there is one.
#[derive(Serialize, Deserialize)]
pub struct Streams {
    pub standard: [Stream; 3],
    pub terminal: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Null,
    Terminal,
    Pipe,
}

/// Init answers each with `Result<()>`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Start,
    Socket {
        ipv6: bool,
        datagram: bool,
    },
    /// The tree is frozen while any reason holds.
    Freeze {
        reason: Reason,
        on: bool,
    },
    Signal(i32),
    /// Comes back as [`Event::Notice`], which wakes the thread that has the terminal.
    Notice(Option<String>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Reason {
    Brake,
    JobControl,
    Files,
    Measuring,
}

/// Sent by init, unasked, on a channel of its own.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Stopped,
    Notice(Option<String>),
    /// Every process but init is gone.
    /// From the launcher.
    KilledForMemory {
        limit: u64,
    },
    Ended(Exit),
}

pub struct Channel(pub UnixStream);

const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(a, b)| (Self(a), Self(b)))
    }

    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        let mut frame = vec![0; 8];
        postcard::to_extend(message, &mut frame).map_err(io::Error::other)?;
        let length = frame.len() as u64 - 8;
        frame[..8].copy_from_slice(&length.to_ne_bytes());
        let mut space = [MaybeUninit::uninit(); FD_SPACE];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            rights.push(SendAncillaryMessage::ScmRights(fds));
        }
        let mut rest = &frame[..];
        while !rest.is_empty() {
            let data = [IoSlice::new(rest)];
            let sent = retry_on_intr(|| sendmsg(self, &data, &mut rights, SendFlags::NOSIGNAL))?;
            rest = &rest[sent..];
            rights.clear();
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 8];
        let mut space = [MaybeUninit::uninit(); FD_SPACE];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let mut data = [IoSliceMut::new(&mut length)];
        let got = retry_on_intr(|| recvmsg(self, &mut data, &mut rights, RecvFlags::CMSG_CLOEXEC))?;
        let mut fds = Vec::new();
        for message in rights.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                fds.extend(received);
            }
        }
        (&self.0).read_exact(&mut length[got.bytes..])?;
        let mut body = vec![0; u64::from_ne_bytes(length) as usize];
        (&self.0).read_exact(&mut body)?;
        Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, fds))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until any of the descriptors is ready or broken, and tells which are. A signal or the
/// time-out ends the wait with none.
pub fn ready<const N: usize>(
    watched: [Option<(BorrowedFd, PollFlags)>; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut fds: Vec<_> = watched.iter().flatten().map(|&(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(&mut fds, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut results = fds.iter().map(|fd| !fd.revents().is_empty());
    Ok(watched.map(|entry| entry.is_some() && results.next() == Some(true)))
}

pub fn readable(fd: &impl AsFd) -> Option<(BorrowedFd<'_>, PollFlags)> {
    Some((fd.as_fd(), PollFlags::IN))
}
