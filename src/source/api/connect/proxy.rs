//! Chooses a proxy by Go's rules, and opens connections through it.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use ipnet::IpNet;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};

use super::Environment;
use super::route::Address;
use crate::source::api::ApiError;

const SOCKS_PORT: u16 = 1080;

/// The kubeconfig's own proxy is always used. The environment's is not for loopback or NO_PROXY.
pub(super) fn choose(
    proxy_url: Option<&str>,
    server: &Address,
    env: &Environment,
) -> Result<Option<Address>, ApiError> {
    let var = |name: &str| env.var(name).or_else(|| env.var(&name.to_lowercase()));
    let variable = if server.is_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let exemptions = var("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_exempt = server.is_loopback() || exemptions.split(',').any(|entry| exempts(entry.trim(), server));
    let (source, url) = match (proxy_url, var(variable)) {
        (Some(url), _) => ("proxy-url", url),
        (None, Some(url)) if !is_exempt => (variable, url),
        _ => return Ok(None),
    };
    let is_supported =
        |proxy: &Address| is_socks(proxy) || matches!(proxy.url.scheme_str(), Some("http" | "https"));
    // The URL may hold a password.
    Address::parse(url).filter(is_supported).map(Some).ok_or_else(|| {
        ApiError::config(
            format!("{source} is not the URL of a proxy"),
            "start it with http://, https:// or socks5://, and percent-encode a password",
        )
    })
}

/// Whether one entry of NO_PROXY covers the server. One that makes no sense covers nothing.
fn exempts(entry: &str, server: &Address) -> bool {
    let host = server.host().to_lowercase();
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, port) = match entry.rsplit_once(':') {
        Some((name, port)) if entry.parse::<IpAddr>().is_err() => (name.trim_matches(['[', ']']), port),
        _ => (entry, ""),
    };
    let server_port = server.url.port_u16().unwrap_or(if server.is_tls() { 443 } else { 80 });
    let covers_host = match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Some(address), _) => name.parse().is_ok_and(|listed: IpAddr| listed.to_canonical() == address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    };
    entry == "*" || covers_host && (port.is_empty() || port == server_port.to_string())
}

fn is_socks(proxy: &Address) -> bool {
    matches!(proxy.url.scheme_str(), Some("socks5" | "socks5h"))
}

/// Whether the proxy is handed each request, and not asked for a tunnel.
pub(super) fn forwards(proxy: &Address, server: &Address) -> bool {
    !is_socks(proxy) && !server.is_tls()
}

type Dialer = BoxCloneSyncService<Uri, Stream, BoxError>;

/// Opens connections on which to speak to the server. `secure` adds TLS for an https:// proxy.
pub(super) fn dialer(
    proxy: Option<&Address>,
    server: &Address,
    secure: impl FnOnce(HttpConnector) -> HttpsConnector<HttpConnector>,
) -> Dialer {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else { return boxed(tcp, false) };
    let url = proxy.url.clone();
    if is_socks(proxy) {
        let port = url.port_u16().unwrap_or(SOCKS_PORT);
        let url = format!("socks5://{}:{port}", url.host().unwrap_or_default()).parse().unwrap_or(url);
        let socks = SocksV5::new(url, tcp);
        match proxy.login.clone() {
            Some((name, password)) => boxed(socks.with_auth(name, password), false),
            None => boxed(socks, false),
        }
    } else if forwards(proxy, server) {
        boxed(secure(tcp).map_request(move |_: Uri| url.clone()), true)
    } else {
        let tunnel = Tunnel::new(url, secure(tcp));
        boxed(proxy.basic_auth().into_iter().fold(tunnel, Tunnel::with_auth), false)
    }
}

fn boxed<C>(connector: C, is_forwarded: bool) -> Dialer
where
    C: Service<Uri, Response: Io + 'static, Error: Into<BoxError>, Future: Send + 'static>,
    C: Clone + Send + Sync + 'static,
{
    let streams = connector.map_response(move |io| Stream { io: Box::new(io), is_forwarded });
    BoxCloneSyncService::new(streams.map_err(Into::into))
}

trait Io: Read + Write + Send + Unpin {}
impl<T: Read + Write + Send + Unpin> Io for T {}

/// A connection that tells hyper whether its requests need the whole URL.
pub(super) struct Stream {
    io: Box<dyn Io>,
    is_forwarded: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(proxy_url: Option<&str>, server: &str, variables: &[(&'static str, &str)]) -> Option<String> {
        let variables = variables.iter().map(|&(name, value)| (name, value.into())).collect();
        let env = Environment { variables, ..Environment::default() };
        choose(proxy_url, &Address::parse(server).unwrap(), &env).unwrap().map(|proxy| proxy.url.to_string())
    }

    #[test]
    fn no_proxy_is_read_as_in_go() {
        for (server, exempting, not_exempting) in [
            (
                "https://api.corp.test",
                "corp.test|.corp.test|*.corp.test|a b, API.corp.test:443,|x,*",
                "orp.test|,|corp.test:80|api.*",
            ),
            ("https://corp.test:6443", "corp.test|corp.test:6443", ".corp.test|*.corp.test|corp.test:443"),
            ("https://10.1.2.3", "10.0.0.0/8|10.1.2.3|10.1.2.3:443|*", "10.*|2.3|10.2.0.0/16|<local>"),
            ("https://[fd00::1]:6443", "fd00::/8|fd00:0::1|[fd00::1]:6443", "[fd00::1]:443|fd00::2"),
        ] {
            for (lists, is_exempt) in [(exempting, true), (not_exempting, false)] {
                for list in lists.split('|') {
                    let proxy = chosen(None, server, &[("https_proxy", "proxy:3128"), ("NO_PROXY", list)]);
                    assert_eq!(proxy.is_none(), is_exempt, "{server} with {list}");
                }
            }
        }
    }

    #[test]
    fn the_scheme_picks_the_variable_and_only_proxy_url_covers_loopback() {
        let variables = [("HTTPS_PROXY", "secure:1"), ("https_proxy", "lower:1"), ("http_proxy", "plain:1")];
        assert_eq!(chosen(None, "https://a.test", &variables).unwrap(), "http://secure:1/");
        assert_eq!(chosen(None, "a.test:8080", &variables).unwrap(), "http://plain:1/");
        for server in ["https://localhost", "https://127.0.0.2", "http://[::1]:1"] {
            assert_eq!(chosen(None, server, &variables), None);
            assert_eq!(chosen(Some("socks5://own"), server, &[("NO_PROXY", "*")]).unwrap(), "socks5://own/");
        }
    }
}
