//! A way to the server that can break at the worst moment.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::Postgres;

type Cue = Arc<Mutex<Option<(Vec<u8>, bool)>>>;

pub struct Relay {
    /// Of a new database.
    pub url: String,
    cue: Cue,
}

impl Relay {
    pub fn to(server: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (direct, port) = (server.database(), listener.local_addr().unwrap().port());
        let name = direct.rsplit('/').next().unwrap();
        let url = format!("postgres://assent:{}@127.0.0.1:{port}/{name}?sslmode=disable", server.password);
        let relay = Self { url, cue: Cue::default() };
        let (socket, cue) = (server.socket(), relay.cue.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, cue) = (UnixStream::connect(&socket).unwrap(), cue.clone());
                thread::spawn(move || carry(client, server, &cue));
            }
        });
        relay
    }

    /// The next connection to send `text` gets no answer to it. The server gets it, and what follows, if `is_delivered`.
    pub fn break_at(&self, text: &str, is_delivered: bool) {
        *self.cue.lock().unwrap() = Some((text.into(), is_delivered));
    }

    pub fn has_broken(&self) -> bool {
        self.cue.lock().unwrap().is_none()
    }
}

fn carry(mut client: TcpStream, mut server: UnixStream, cue: &Cue) -> io::Result<()> {
    client.set_nodelay(true)?;
    let is_deaf = Arc::new(Mutex::new(false));
    let (mut answers, mut hearer, stays_deaf) = (server.try_clone()?, client.try_clone()?, is_deaf.clone());
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = answers.read(&mut buffer) {
            if !*stays_deaf.lock().unwrap() {
                hearer.write_all(&buffer[..length]).ok();
            }
        }
        hearer.shutdown(Shutdown::Both).ok();
    });
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let sent = &buffer[..length];
        match cue.lock().unwrap().take_if(|(text, _)| sent.windows(text.len()).any(|window| window == text)) {
            Some((_, false)) => break,
            Some((_, true)) => {
                *is_deaf.lock().unwrap() = true;
                client.set_read_timeout(Some(Duration::from_secs(1)))?;
            }
            None => {}
        }
        server.write_all(sent)?;
    }
    server.shutdown(Shutdown::Write)
}
