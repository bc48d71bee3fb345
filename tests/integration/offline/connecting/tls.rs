//! Whom the plugin trusts, and the forms of a client's key.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};

use super::*;

/// A key that rcgen cannot make, followed by an X.509 v1 certificate for it.
fn from_openssl(make_key: &str) -> String {
    // OpenSSL 3.2 and later need a flag for v1, which earlier ones lack.
    let request = "openssl req -new -key key -subj /CN=me";
    let certificate = format!("{request} -x509v1 || {request} | openssl x509 -req -signkey key");
    Sandbox::offline().shell(&format!("({make_key}) >key && cat key && ({certificate})")).exits(0).stdout
}

/// SEC 1, after a block of EC PARAMETERS.
fn elliptic(curve: &str) -> String {
    from_openssl(&format!("openssl ecparam -genkey -name {curve}"))
}

fn with_client(server: &Server, certificate: &str, key: &str) -> Sandbox {
    let wrapped = BASE64_STANDARD.encode(key).replace('A', "A\r\n");
    let sandbox =
        home(server, json!({}), json!({"client-certificate": "client.pem", "client-key-data": wrapped}));
    sandbox.write("client.pem", certificate);
    sandbox
}

#[test]
fn client_keys_and_certificates_come_in_many_forms() {
    let server = Server::start();
    let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let chain = CertificateParams::default().self_signed(&key).unwrap().pem() + &server.pem;
    let pkcs1 = from_openssl("openssl genrsa -traditional 2048 || openssl genrsa 2048");
    let mislabelled = pkcs1.replace("RSA PRIVATE", "PRIVATE").replace('\n', "\r\n");
    assert!(pkcs1.contains("RSA PRIVATE"));
    let (p256, p384) = (elliptic("prime256v1"), elliptic("secp384r1"));
    for (certificate, key, length) in [
        (&pkcs1, &pkcs1, 1),
        (&pkcs1, &mislabelled, 1),
        (&p256, &p256, 1),
        (&p384, &p384, 1),
        (&chain, &key.serialize_pem(), 2),
    ] {
        assert_eq!(
            last_request(&server, &with_client(&server, certificate, key), "").certificates.len(),
            length
        );
    }
}

#[test]
fn a_key_that_cannot_be_used_is_explained() {
    let (server, p521) = (Server::start(), elliptic("secp521r1"));
    with_client(&server, &p521, &p521).placement(EXPLAIN).gives_up(&["P-384", "kubectl proxy"]);
    with_client(&server, &p521, &elliptic("prime256v1")).placement(EXPLAIN).gives_up(&["does not belong"]);
    assert!(server.take_requests().is_empty());
}

#[test]
fn a_server_that_is_its_own_authority_is_still_checked() {
    let start = |change: fn(&mut CertificateParams)| {
        let mut certificate = own_authority();
        change(&mut certificate);
        Server::with(certificate, |_| None)
    };
    let stranger = json!({"certificate-authority": "", "certificate-authority-data": BASE64_STANDARD.encode(Server::start().pem)});
    for (server, cluster, complaint) in [
        (start(|it| it.not_after = rcgen::date_time_ymd(2001, 1, 1)), json!({}), "expired"),
        (
            start(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
            json!({}),
            "Purpose",
        ),
        (Server::start(), json!({"tls-server-name": "other.test"}), "other.test"),
        (Server::start(), stranger.clone(), "not itself in certificate-authority"),
        (start(|it| it.is_ca = IsCa::NoCa), stranger, "another authority of the same name"),
        (Server::start(), json!({"insecure-skip-tls-verify": true}), "contradict"),
    ] {
        let sandbox = home(&server, cluster, json!({"token": "t"}));
        sandbox.placement(EXPLAIN).gives_up(&[complaint]);
        assert!(server.take_requests().is_empty());
        last_request(&server, &sandbox, "--insecure-skip-tls-verify");
    }
    let server = start(|it| drop(it.subject_alt_names.remove(0)));
    last_request(&server, &home(&server, json!({"tls-server-name": "api.test"}), json!({})), "");
}

#[test]
fn only_an_authority_that_is_in_date_vouches_for_a_server() {
    let run = |change: fn(&mut CertificateParams)| {
        let (mut authority, key) = (own_authority(), KeyPair::generate().unwrap());
        authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        change(&mut authority);
        let pem = authority.self_signed(&key).unwrap().pem();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let server = Server::issued(certificate, Some(Issuer::new(authority, key)), |_| None);
        let sandbox = home(&server, json!({}), json!({}));
        sandbox.write("ca.crt", pem);
        sandbox.placement(EXPLAIN)
    };
    run(|_| ()).exits(0);
    let refusal = ["not signed by an authority that is trusted and in date"];
    run(|it| it.not_after = rcgen::date_time_ymd(2001, 1, 1)).gives_up(&refusal);
    run(|it| it.is_ca = IsCa::ExplicitNoCa).gives_up(&refusal);
    run(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]).gives_up(&refusal);
}
