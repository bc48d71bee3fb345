//! The one place from which a request leaves for a chart or a file. Every redirect is held to the allowed hosts.

use std::time::Duration;

use http::{Response, StatusCode, header};
use url::Url;

use super::{Fetcher, needs_credentials, unreachable};
use crate::source::{build::Failure, manifests::MAX_FILE_BYTES, web};

/// For one request, from the name lookup to the last byte.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

pub(super) type Reply = Response<Vec<u8>>;

pub(super) fn header_of<'a, T>(reply: &'a Response<T>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

impl Fetcher {
    /// The token goes to the first host only.
    pub(super) fn request(&self, start: &Url, accept: &str, token: Option<&str>) -> Result<Reply, Failure> {
        let (agent, mut url) = (self.agent.get_or_init(|| web::agent(TIMEOUT, false)), start.clone());
        for _ in 0..MAX_REDIRECTS {
            self.allow(&url, "its host sends the download on to another")?;
            let mut config = agent.get(url.as_str()).config().max_redirects(0).http_status_as_error(false);
            if web::is_loopback(url.as_str()) {
                config = config.proxy(None);
            }
            let mut request = config.build().header(header::ACCEPT, accept);
            if let Some(token) = token.filter(|_| url.origin() == start.origin()) {
                request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
            }
            let reply = request.call().map_err(|error| unreachable(&url, error))?;
            if let Some(next) = header_of(&reply, "location").filter(|_| reply.status().is_redirection()) {
                url = url.join(next).map_err(|_| unreachable(&url, "it redirects to an invalid address"))?;
                if start.scheme() == "https" && url.scheme() != "https" {
                    return Err(unreachable(start, "it redirects from HTTPS to plain HTTP"));
                }
                continue;
            }
            let (head, mut body) = reply.into_parts();
            let bytes = body
                .with_config()
                .limit(MAX_FILE_BYTES)
                .read_to_vec()
                .map_err(|error| unreachable(&url, error))?;
            return Ok(Response::from_parts(head, bytes));
        }
        Err(unreachable(start, "it redirects too often"))
    }

    pub(super) fn download(&self, url: &Url) -> Result<Vec<u8>, Failure> {
        successful(url, self.request(url, "*/*", None)?).map(Response::into_body)
    }
}

/// What a server does not have is the repository's mistake. Any other failure says nothing about the repository.
pub(super) fn successful(url: &Url, reply: Reply) -> Result<Reply, Failure> {
    match reply.status() {
        status if status.is_success() => Ok(reply),
        StatusCode::NOT_FOUND => {
            Err(Failure::broken(format!("{} has no {}", url.host_str().unwrap_or_default(), url.path())))
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(needs_credentials(url)),
        status => Err(unreachable(url, format!("it answered {status}"))),
    }
}
