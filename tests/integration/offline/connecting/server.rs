//! An empty cluster behind TLS, and proxies that lead to it, all on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use flate2::{Compression, write::GzEncoder};
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, ServerConnection, SignatureScheme,
    StreamOwned,
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    /// The head and the body.
    pub text: String,
    pub certificates: Vec<CertificateDer<'static>>,
}

impl Request {
    pub fn header(&self, name: &str) -> Vec<&str> {
        self.text.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
    }
}

pub struct Server {
    pub address: SocketAddr,
    /// The server's certificate.
    pub pem: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// What `openssl req -x509` makes.
pub fn own_authority() -> CertificateParams {
    let mut certificate = CertificateParams::new(["127.0.0.1".into(), "api.test".into()]).unwrap();
    certificate.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    certificate
}

impl Server {
    pub fn start() -> Self {
        Self::with(own_authority(), |_| None)
    }

    /// `respond` may give a status and a body in place of the empty cluster's.
    pub fn with(
        certificate: CertificateParams,
        respond: impl Fn(&Request) -> Option<(u16, Value)> + Send + Sync + 'static,
    ) -> Self {
        Self::issued(certificate, None, respond)
    }

    pub fn issued(
        certificate: CertificateParams,
        issuer: Option<Issuer<KeyPair>>,
        respond: impl Fn(&Request) -> Option<(u16, Value)> + Send + Sync + 'static,
    ) -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = match issuer {
            Some(issuer) => certificate.signed_by(&key, &issuer).unwrap(),
            None => certificate.self_signed(&key).unwrap(),
        };
        #[expect(deprecated, reason = "ring is the plugin's provider")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(Arc::new(AnyClient))
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            );
        let (tls, requests) = (Arc::new(tls.unwrap()), Arc::<Mutex<Vec<Request>>>::default());
        let log = requests.clone();
        let address = listen(move |tcp| {
            let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), tcp);
            let text = read_request(&mut stream)?;
            let request =
                Request { text, certificates: stream.conn.peer_certificates().unwrap_or_default().into() };
            log.lock().unwrap().push(request.clone());
            answer(&mut stream, &request, respond(&request))
        });
        Self { address, pem: certificate.pem(), requests }
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, serve) = (listener.local_addr().unwrap(), Arc::new(serve));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
    address
}

fn read_request(stream: impl Read) -> io::Result<String> {
    let (mut reader, mut text) = (BufReader::new(stream), String::new());
    while !text.ends_with("\r\n\r\n") && reader.read_line(&mut text)? > 0 {}
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut text)?;
    Ok(text)
}

fn answer(mut stream: impl Write, request: &Request, chosen: Option<(u16, Value)>) -> io::Result<()> {
    let (code, body) = chosen.unwrap_or((200, json!({"gitVersion": "v1.34.3", "metadata": {}, "items": []})));
    let (mut body, mut encoding) = (body.to_string().into_bytes(), "");
    if request.header("accept-encoding") == ["gzip"] {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body)?;
        (body, encoding) = (encoder.finish()?, "Content-Encoding: gzip\r\n");
    }
    let head =
        format!("HTTP/1.1 {code} X\r\nConnection: close\r\n{encoding}Content-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.into_bytes(), body].concat())?;
    stream.flush()
}

/// An HTTP and SOCKS5 proxy that leads to `server` whatever is asked for, and itself answers requests
/// for plain HTTP. The list holds what each client told it.
pub fn proxy(server: SocketAddr) -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
    let told = Arc::<Mutex<Vec<String>>>::default();
    let log = told.clone();
    let address = listen(move |mut client| {
        let mut buffer = [0; 512];
        client.peek(&mut buffer)?;
        if buffer[0] == 5 {
            // The method, the login and the destination.
            for reply in [&[5, 2][..], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                let length = client.read(&mut buffer)?;
                log.lock().unwrap().push(String::from_utf8_lossy(&buffer[..length]).into());
                client.write_all(reply)?;
            }
        } else {
            let text = read_request(&client)?;
            log.lock().unwrap().push(text.clone());
            if !text.starts_with("CONNECT") {
                return answer(client, &Request { text, certificates: Vec::new() }, None);
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        let mut server = TcpStream::connect(server)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut server, &mut client).map(drop)
    });
    (address, told)
}

/// Takes any client certificate, as rustls's own verifier reads no X.509 v1.
#[derive(Debug)]
struct AnyClient;

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![
            SignatureScheme::RSA_PSS_SHA256,
            SignatureScheme::ECDSA_NISTP256_SHA256,
            SignatureScheme::ECDSA_NISTP384_SHA384,
            SignatureScheme::ED25519,
        ]
    }
}
