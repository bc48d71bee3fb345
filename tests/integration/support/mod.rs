//! A real control plane, builders for its objects, and a sandbox to run the plugin in.

mod api;
mod assets;
pub mod browser;
mod control_plane;
mod kubelet;
pub mod kueue;
mod lab;
mod objects;
mod proxy;
mod report;
pub mod repository;
mod sandbox;
mod terminal;
mod verdicts;
pub mod web;
mod world;

pub use assets::{announce, tool};
pub use control_plane::Flags;
pub use kubelet::STOP_SECONDS;
pub use lab::{Lab, TENANT_NAMESPACE, User};
pub use objects::*;
pub use proxy::{Fault, Proxy};
pub use report::*;
pub use sandbox::{Run, Sandbox, in_checkout, quoted};
pub use terminal::{ENTER, ESCAPE};
pub use verdicts::{Verdict, assert_offline_verdicts, assert_server_verdicts};
pub use world::{World, millicores};

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

pub const HELM: &str = "kubernetes-helm=4.2.0";

/// Turns a hang into a failure. Long enough that a loaded machine never reaches it.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Polls until `check` succeeds. Its error says what was seen instead, for the failure message.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {seen}"),
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// The elements of a JSON array. The API server leaves empty arrays out, so null has none.
pub fn items(array: &serde_json::Value) -> &[serde_json::Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(string: &serde_json::Value) -> &str {
    string.as_str().unwrap_or_else(|| panic!("expected a string, found {string}"))
}

/// A loopback address that refuses connections for as long as the socket, which never listens, is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}
