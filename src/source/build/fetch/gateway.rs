//! A server on loopback, through which Helm pulls one chart.
//!
//! Helm follows any redirect and any address in an index, and no proxy setting holds it back from loopback. So it is
//! told only of this server, which downloads on its behalf and never passes an address on.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use http::StatusCode;
use itertools::Itertools;
use regex::Regex;
use serde_json::Value as Json;
use url::Url;

use super::{
    Fetcher,
    download::{Reply, header_of, successful},
    needs_credentials, unreachable,
};
use crate::source::build::Failure;

/// The version that Helm asks for in place of a tag or a digest, since it takes only semantic versions.
pub(super) const PINNED_VERSION: &str = "0.0.0";
const MAX_REQUEST_BYTES: u64 = 16 << 10;

/// Where a chart really is.
pub(super) enum Upstream {
    Archive(Url),
    /// The address ends in `/v2/REPOSITORY/`. The text is the tag or digest that stands for `PINNED_VERSION`.
    Registry(Url, String),
}

pub(super) struct Gateway<'a> {
    fetcher: &'a Fetcher,
    listener: TcpListener,
    pub address: SocketAddr,
    upstreams: Vec<Upstream>,
    /// What it serves as `index.yaml`.
    pub index: String,
    token: Option<String>,
}

impl<'a> Gateway<'a> {
    pub fn open(fetcher: &'a Fetcher) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        Ok(Self { fetcher, listener, address, upstreams: Vec::new(), index: String::new(), token: None })
    }

    /// Returns the address at which Helm finds it.
    pub fn offer(&mut self, upstream: Upstream) -> String {
        let (address, number) = (self.address, self.upstreams.len());
        match self.upstreams.push_mut(upstream) {
            Upstream::Archive(_) => format!("http://{address}/archives/{number}/chart.tgz"),
            Upstream::Registry(..) => format!("oci://{address}/{number}"),
        }
    }

    /// Serves while Helm runs. If Helm fails, a download that failed says better why.
    pub fn serve<T>(mut self, helm: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let (is_done, address) = (&AtomicBool::new(false), self.address);
        thread::scope(|scope| {
            let server = scope.spawn(move || {
                let mut first_failure = None;
                while let Some((stream, _)) = self.listener.accept().ok().filter(|_| !is_done.load(SeqCst)) {
                    first_failure = first_failure.or(self.answer(stream));
                }
                first_failure
            });
            let outcome = helm();
            is_done.store(true, SeqCst);
            // This wakes the server.
            let _ = TcpStream::connect(address);
            let failure = server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            outcome.map_err(|of_helm| failure.unwrap_or(of_helm))
        })
    }

    fn answer(&mut self, mut stream: TcpStream) -> Option<Failure> {
        stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
        let lines = BufReader::new((&stream).take(MAX_REQUEST_BYTES)).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect_vec();
        let (method, target, _) = head.first()?.split(' ').collect_tuple()?;
        let accept = head.iter().find_map(|line| line.strip_prefix("Accept: ")).unwrap_or("*/*");
        let outcome = self.relay(target, accept);
        let reply = outcome.as_ref().ok().and_then(Option::as_ref);
        let body = reply.map_or(&[][..], |reply| reply.body());
        let status = if reply.is_some() { "200 OK" } else { "404 Not Found" };
        let mut text =
            format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
        for name in ["content-type", "docker-content-digest"] {
            text.extend(
                reply.and_then(|reply| header_of(reply, name)).map(|value| format!("{name}: {value}\r\n")),
            );
        }
        // Of the link to the next page of tags, only the query is kept.
        if let Some((query, _)) =
            reply.and_then(|reply| header_of(reply, "link")?.split_once('?')?.1.split_once('>'))
        {
            text += &format!("Link: <?{query}>; rel=\"next\"\r\n");
        }
        let body = if method == "HEAD" { &[] } else { body };
        // Helm reports a reply that it did not get.
        let _ = stream.write_all(&[text.as_bytes(), b"\r\n", body].concat());
        outcome.err()
    }

    /// None for a request that is about nothing on offer.
    fn relay(&mut self, target: &str, accept: &str) -> Result<Option<Reply>, Failure> {
        if target == "/index.yaml" {
            return Ok(Some(Reply::new(self.index.clone().into())));
        }
        let Some(("", _, number, rest)) = target.splitn(4, '/').collect_tuple() else { return Ok(None) };
        match number.parse().ok().and_then(|number: usize| self.upstreams.get(number)) {
            None => Ok(None),
            Some(Upstream::Archive(url)) => self.fetcher.download(url).map(Reply::new).map(Some),
            Some(Upstream::Registry(repository, pinned)) => {
                let is_pinned = !pinned.is_empty() && rest.strip_prefix("manifests/") == Some(PINNED_VERSION);
                let path = if is_pinned { format!("./manifests/{pinned}") } else { format!("./{rest}") };
                let url = repository.join(&path).map_err(|error| unreachable(repository, error))?;
                self.ask_registry(&url, accept).map(Some)
            }
        }
    }

    /// A public registry still wants a token, which it gives to anyone.
    fn ask_registry(&mut self, url: &Url, accept: &str) -> Result<Reply, Failure> {
        static PARAMETER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\w+)="([^"]*)""#).expect("the pattern is valid"));
        let reply = self.fetcher.request(url, accept, self.token.as_deref())?;
        let challenge =
            header_of(&reply, "www-authenticate").and_then(|challenge| challenge.strip_prefix("Bearer "));
        let Some(challenge) = challenge.filter(|_| reply.status() == StatusCode::UNAUTHORIZED) else {
            return successful(url, reply);
        };
        let parameters = PARAMETER
            .captures_iter(challenge)
            .map(|found| found.extract().1)
            .map(|[name, value]| (name, value));
        let (realm, query): (Vec<_>, Vec<_>) =
            parameters.filter(|(name, _)| *name != "error").partition(|(name, _)| *name == "realm");
        let issuer = realm
            .first()
            .and_then(|(_, realm)| Url::parse_with_params(realm, query).ok())
            .ok_or_else(|| needs_credentials(url))?;
        let grant: Json = serde_json::from_slice(&self.fetcher.download(&issuer)?).unwrap_or_default();
        self.token = grant["token"].as_str().or(grant["access_token"].as_str()).map(Into::into);
        successful(url, self.fetcher.request(url, accept, self.token.as_deref())?)
    }
}
