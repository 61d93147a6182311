//! A sink on loopback whose answers a test chooses.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::tool;
use crate::support::{Ran, eventually};

/// Never answers.
pub const HANG: &str = "";
pub const OK: &str = "200 OK";

#[derive(Clone)]
pub struct Sent {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub time: Instant,
    pub answer: &'static str,
}

pub struct Receiver {
    pub url: String,
    seen: Arc<Mutex<Vec<Sent>>>,
}

impl Receiver {
    /// `answer` gets the number of earlier requests, and gives a status with any headers after it.
    pub fn start(answer: impl Fn(usize, &Sent) -> &'static str + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, mut hanging) = (receiver.seen.clone(), Vec::new());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(sent) = read(&stream) else { continue };
                let answer = answer(seen.lock().unwrap().len(), &sent);
                seen.lock().unwrap().push(Sent { answer, ..sent });
                match answer {
                    HANG => hanging.push(stream),
                    _ => drop(write!(stream, "HTTP/1.1 {answer}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")),
                }
            }
        });
        receiver
    }

    pub fn seen(&self) -> Vec<Sent> {
        self.seen.lock().unwrap().clone()
    }

    /// Waits until it has answered this many with 200, and gives those.
    pub fn taken(&self, count: usize) -> Vec<Sent> {
        let taken = || self.seen().into_iter().filter(|sent| sent.answer == OK).collect::<Vec<_>>();
        eventually("requests", || Some(taken()).filter(|taken| taken.len() >= count))
    }
}

impl Sent {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

fn read(stream: &TcpStream) -> io::Result<Sent> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidData)?.into();
    let pairs = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, String> = pairs.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(Sent { path, headers, body, time: Instant::now(), answer: HANG })
}

/// Has the real library read requests. `how` is "otlp", or a webhook's secret.
pub fn read_as(how: &str, requests: &[Sent]) -> Ran {
    let line =
        |sent: &Sent| format!("{}\n", json!({"headers": sent.headers, "body": BASE64_STANDARD.encode(&sent.body)}));
    let mut python = Command::new(tool("receivers/bin/python"));
    fed(python.args(["-c", include_str!("readers.py"), how]), &requests.iter().map(line).collect::<String>())
}

pub fn fed(command: &mut Command, input: &str) -> Ran {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    command.stdin(Stdio::from(file.reopen().unwrap())).output().unwrap().into()
}
