//! A web server on loopback that serves files, charts and a registry, and records what it is asked.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use sha2::{Digest, Sha256};

/// A status with its headers, and a body.
type Page = (String, Vec<u8>);

pub struct Web {
    /// With its port.
    pub host: String,
    pages: Arc<Mutex<HashMap<String, Page>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

/// A chart as `helm package` packs it.
pub fn packed_chart(name: &str, version: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let metadata = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
    for (path, text) in [("Chart.yaml", metadata.as_str())].iter().chain(files) {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("{name}/{path}"), text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text, byte| text + &format!("{byte:02x}"))
}

impl Web {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self {
            host: listener.local_addr().unwrap().to_string(),
            pages: Arc::default(),
            asked: Arc::default(),
        };
        let (host, pages, asked) = (web.host.clone(), web.pages.clone(), web.asked.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else {
                    continue;
                };
                asked.lock().unwrap().push(path.into());
                let (status, body) = if path.starts_with("/v2/")
                    && !head.iter().any(|line| line.ends_with("Bearer anyone"))
                {
                    (
                        format!(
                            "401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"http://{host}/token\",service=\"test\""
                        ),
                        Vec::new(),
                    )
                } else {
                    pages.lock().unwrap().get(path).cloned().unwrap_or(("404 Not Found".into(), Vec::new()))
                };
                let head = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        web.serve("/token", r#"{"token": "anyone"}"#);
        web
    }

    pub fn answer(&self, path: &str, status: &str, body: impl Into<Vec<u8>>) {
        self.pages.lock().unwrap().insert(path.into(), (status.into(), body.into()));
    }

    pub fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.answer(path, "200 OK", body);
    }

    pub fn redirect(&self, path: &str, to: &str) {
        self.answer(path, &format!("302 Found\r\nLocation: {to}"), "");
    }

    /// Serves a chart under a tag of a registry's repository. Returns the path of its archive.
    pub fn push(&self, repository: &str, tag: &str, name: &str, chart: &[u8]) -> String {
        let blob = |media_type: &str, bytes: &[u8]| {
            self.serve(&format!("/v2/{repository}/blobs/{}", digest(bytes)), bytes);
            json!({"mediaType": format!("application/vnd.cncf.helm.{media_type}"), "digest": digest(bytes), "size": bytes.len()})
        };
        let config = json!({"apiVersion": "v2", "name": name, "version": "1.0.0"}).to_string();
        let kind = "application/vnd.oci.image.manifest.v1+json";
        let (config, layer) =
            (blob("config.v1+json", config.as_bytes()), blob("chart.content.v1.tar+gzip", chart));
        let manifest =
            json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}).to_string();
        let status = format!(
            "200 OK\r\nContent-Type: {kind}\r\nDocker-Content-Digest: {}",
            digest(manifest.as_bytes())
        );
        for reference in [tag, &digest(manifest.as_bytes())] {
            self.answer(&format!("/v2/{repository}/manifests/{reference}"), &status, manifest.clone());
        }
        self.serve(&format!("/v2/{repository}/tags/list"), json!({"tags": [tag]}).to_string());
        format!("/v2/{repository}/blobs/{}", digest(chart))
    }

    /// The paths that were asked for since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}
