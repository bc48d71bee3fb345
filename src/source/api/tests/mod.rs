//! A scripted server on loopback, and the tests that use it.

mod applies;
mod connection;
mod dry_runs;
mod reads;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::connect::Environment;
use super::transport::Limits;
use super::{Api, ConnectionFlags};

const LONG_TIMEOUTS: Limits = Limits {
    request: Duration::from_secs(60),
    first_contact: Duration::from_secs(60),
    pause: Duration::from_millis(1),
};

#[derive(Clone)]
enum Reply {
    /// Sends these bytes and closes the connection.
    Close(String),
    /// Sends these bytes and waits for the client to leave.
    Stall(String),
}

fn reply(code: u16, headers: &str, body: impl ToString) -> Reply {
    let body = body.to_string();
    let length = body.len();
    Reply::Close(format!(
        "HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    ))
}

fn refusal(code: u16, message: &str, details: Value) -> Reply {
    let status =
        json!({"status": "Failure", "code": code, "reason": "Why", "message": message, "details": details});
    reply(code, "", status)
}

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
    /// Has a message for each client that has left a stalled reply.
    departures: mpsc::Receiver<()>,
}

impl Server {
    /// Gives these replies in turn, then repeats the last.
    fn scripted(replies: Vec<Reply>) -> Self {
        Self::start(move |number, _| replies[number.min(replies.len() - 1)].clone())
    }

    fn start(respond: impl Fn(usize, &str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (departed, departures) = mpsc::channel();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, requests: Arc::default(), departures };
        let log = Arc::clone(&server.requests);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = read_request(&stream) else { continue };
                let mut log = log.lock().unwrap();
                let reply = respond(log.len(), &request);
                log.push(request);
                let departed = departed.clone();
                thread::spawn(move || match reply {
                    Reply::Close(text) => stream.write_all(text.as_bytes()),
                    Reply::Stall(text) => {
                        stream.write_all(text.as_bytes())?;
                        let _ = io::copy(&mut stream, &mut io::sink());
                        departed.send(()).map_err(io::Error::other)
                    }
                });
            }
        });
        server
    }

    fn api(&self, limits: Limits) -> Api {
        api_at(&self.url, limits)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn api_at(url: &str, limits: Limits) -> Api {
    // Skipping verification keeps the machine's certificate store out of the tests.
    let flags = ConnectionFlags {
        server: Some(url.into()),
        insecure_skip_tls_verify: Some(true),
        ..Default::default()
    };
    Api::connect_in(&flags, &Environment::default(), limits).unwrap()
}

fn read_request(stream: &TcpStream) -> io::Result<String> {
    let mut reader = BufReader::new(stream);
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") && reader.read_line(&mut text)? > 0 {}
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut text)?;
    Ok(text)
}
