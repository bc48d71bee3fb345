//! A proxy on loopback that adds credentials, notes each request, and fails as it is told to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use http::{Request, Response};
use serde_json::json;

use super::api::{Api, token};

/// So small that a lab's lists have several pages.
const PAGE_SIZE: &str = "limit=3";
const PER_CONNECTION: [&str; 4] = ["host", "connection", "content-length", "transfer-encoding"];

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Status(u16),
    /// A status, and the seconds of its `Retry-After`.
    RetryAfter(u16, u32),
    /// Half of the body that was announced, and then the end of the connection.
    Cut,
    /// The same with no length announced, so that only the content shows that some is missing.
    SilentCut,
    /// Half of the body, and then nothing until the client leaves.
    Stall,
}

/// Gets the request as `METHOD /path?query`.
type Rule = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    small_pages: bool,
    requests: Vec<String>,
    faults: usize,
}

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub(super) fn start(api: Api, user: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (api, state) = (api.clone(), state.clone());
                // A client may leave at any point, which is no failure of the test.
                thread::spawn(move || serve(client, &api, user, &state));
            }
        });
        proxy
    }

    pub fn use_small_pages(&self) {
        self.state.lock().unwrap().small_pages = true;
    }

    /// From now on, the first `times` requests that `matches` picks get the fault.
    pub fn fail(&self, fault: Fault, mut times: usize, matches: impl Fn(&str) -> bool + Send + 'static) {
        let rule = move |request: &str| {
            times = times.checked_sub(usize::from(matches(request)))?;
            matches(request).then_some(fault)
        };
        let mut state = self.state.lock().unwrap();
        state.rule = Some(Box::new(rule));
        state.faults = 0;
    }

    /// Stops failing, and says how many requests had the fault.
    pub fn recover(&self) -> usize {
        let mut state = self.state.lock().unwrap();
        state.rule = None;
        state.faults
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn serve(mut client: TcpStream, api: &Api, user: &str, state: &Mutex<State>) -> io::Result<()> {
    let mut request = read_request(&client)?;
    let line = format!("{} {}", request.method(), request.uri());
    let (fault, small_pages) = {
        let mut state = state.lock().unwrap();
        let fault = state.rule.as_mut().and_then(|rule| rule(&line));
        state.faults += usize::from(fault.is_some());
        state.requests.push(line);
        (fault, state.small_pages)
    };
    let target = request.uri().to_string();
    let parts = target.split_inclusive(['?', '&']).map(|part| match part.strip_prefix("limit=") {
        Some(rest) if small_pages => format!("{PAGE_SIZE}{}", rest.trim_start_matches(char::is_numeric)),
        _ => part.to_owned(),
    });
    *request.uri_mut() = format!("{}{}", api.server, parts.collect::<String>()).parse().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {}", token(user)).parse().unwrap());

    let response = match fault {
        Some(Fault::Status(code)) => failure(code, None),
        Some(Fault::RetryAfter(code, seconds)) => failure(code, Some(seconds)),
        _ => {
            let (head, mut body) = api.agent.run(request).map_err(io::Error::other)?.into_parts();
            Response::from_parts(head, body.read_to_vec().map_err(io::Error::other)?)
        }
    };
    let mut message = format!("HTTP/1.1 {}\r\nconnection: close\r\n", response.status()).into_bytes();
    for (name, value) in
        response.headers().iter().filter(|(name, _)| !PER_CONNECTION.contains(&name.as_str()))
    {
        message.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    let body = response.body();
    if !matches!(fault, Some(Fault::SilentCut)) {
        write!(message, "content-length: {}\r\n", body.len())?;
    }
    let is_halved = matches!(fault, Some(Fault::Cut | Fault::SilentCut | Fault::Stall));
    client
        .write_all(&[&message[..], b"\r\n", &body[..body.len() / if is_halved { 2 } else { 1 }]].concat())?;
    if matches!(fault, Some(Fault::Stall)) {
        io::copy(&mut client, &mut io::sink())?;
    }
    Ok(())
}

fn read_request(client: &TcpStream) -> io::Result<Request<Vec<u8>>> {
    let mut reader = BufReader::new(client);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut start = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
    let mut request = Request::builder().method(start.next().unwrap()).uri(start.next().unwrap());
    let mut body = Vec::new();
    for (name, value) in head[1..].iter().filter_map(|line| line.split_once(": ")) {
        match name.to_lowercase().as_str() {
            "content-length" => body.resize(value.parse().unwrap(), 0),
            name if PER_CONNECTION.contains(&name) => {}
            name => request = request.header(name, value),
        }
    }
    reader.read_exact(&mut body)?;
    Ok(request.body(body).unwrap())
}

fn failure(code: u16, retry_after: Option<u32>) -> Response<Vec<u8>> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "made to fail"});
    let mut response = Response::builder().status(code).header("content-type", "application/json");
    if let Some(seconds) = retry_after {
        response = response.header("retry-after", seconds);
    }
    response.body(status.to_string().into_bytes()).unwrap()
}
