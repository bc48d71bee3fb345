use super::super::{ApiError, Body, ListRequest, batch, path};
use super::*;

const HALF_A_BODY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{\"items\":[1,";
const BRIEF: Duration = Duration::from_millis(300);

fn page(token: &str, items: &[u32]) -> Reply {
    reply(200, "", format!(r#"{{"kind":"List","metadata":{{"continue":"{token}"}},"items":{items:?}}}"#))
}

fn request(path: &str) -> ListRequest {
    ListRequest { path: path.into(), ..Default::default() }
}

fn numbers(_: usize, body: Body) -> Result<Vec<u32>, String> {
    let list: Value = serde_json::from_slice(&body.joined()).map_err(|error| error.to_string())?;
    serde_json::from_value(list["items"].clone()).map_err(|error| error.to_string())
}

fn pods(server: &Server) -> Result<Vec<u32>, ApiError> {
    server.api(LONG_TIMEOUTS).list(&[request("/api/v1/pods")], numbers).remove(0)
}

#[test]
fn pages_are_joined_wherever_their_metadata_is() {
    let metadata_last = reply(200, "", r#"{"items":[3],"metadata":{"continue":"b"}}"#);
    let server = Server::scripted(vec![page("a=", &[1, 2]), metadata_last, page("", &[4])]);
    let request = ListRequest {
        label_selector: Some("app=web".into()),
        metadata_only: true,
        ..request("/api/v1/pods")
    };
    assert_eq!(server.api(LONG_TIMEOUTS).list(&[request], numbers), [Ok(vec![1, 2, 3, 4])]);
    let second = &server.requests()[1];
    for part in ["continue=a%3D", "limit=800", "labelSelector=app%3Dweb", "PartialObjectMetadataList"] {
        assert!(second.contains(part), "{part} is missing from {second}");
    }
    assert!(second.contains("user-agent: kubectl-placement/"));
}

#[test]
fn a_page_that_arrives_in_many_parts_is_read_whole() {
    let many: Vec<u32> = (0..200_000).collect();
    let metadata_last = reply(200, "", format!(r#"{{"items":{many:?},"metadata":{{"continue":"b"}}}}"#));
    let server = Server::scripted(vec![metadata_last, page("", &many)]);
    assert!(pods(&server) == Ok(many.repeat(2)));
}

#[test]
fn results_keep_the_order_of_the_requests_and_fail_alone() {
    let server =
        Server::start(|_, request| match request.split(['/', '?']).nth(4).unwrap().parse().unwrap() {
            3 => reply(404, "", ""),
            number => page("", &[number]),
        });
    let requests: Vec<_> = (0..9).map(|n| request(&format!("/api/v1/namespaces/{n}/pods"))).collect();
    let expected: Vec<_> =
        (0..9).map(|n| if n == 3 { Err(ApiError::NotFound) } else { Ok(vec![n]) }).collect();
    assert_eq!(server.api(LONG_TIMEOUTS).list(&requests, numbers), expected);
}

#[test]
fn an_expired_token_restarts_the_list() {
    let server = Server::scripted(vec![page("a", &[1]), reply(410, "", ""), page("b", &[2]), page("", &[3])]);
    assert_eq!(pods(&server), Ok(vec![2, 3]));
    assert!(!server.requests()[2].contains("continue="));
}

#[test]
fn restarts_are_bounded() {
    let server =
        Server::start(|number, _| if number % 2 == 0 { page("a", &[1]) } else { reply(410, "", "") });
    assert_eq!(pods(&server), Err(ApiError::Expired));
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn transient_failures_are_retried() {
    let failures =
        [reply(429, "", ""), reply(503, "", ""), Reply::Close(HALF_A_BODY.into()), Reply::Close("".into())];
    for failure in failures {
        let server = Server::scripted(vec![page("a", &[1]), failure, page("", &[2])]);
        assert_eq!(pods(&server), Ok(vec![1, 2]));
    }
}

#[test]
fn retry_after_outlasts_the_usual_retries_but_not_the_deadline() {
    let mut replies = vec![reply(429, "Retry-After: 0\r\n", ""); 8];
    replies.push(page("", &[1]));
    assert_eq!(pods(&Server::scripted(replies)), Ok(vec![1]));

    let server = Server::scripted(vec![reply(429, "Retry-After: 3600\r\n", ""), page("", &[1])]);
    assert_eq!(pods(&server), Err(ApiError::Status { code: 429, message: "Too Many Requests".into() }));
}

#[test]
fn a_failed_later_page_fails_the_whole_list() {
    let cases = [
        (refusal(500, "etcd\nis \x1bdown", json!({})), "the API server answered 500: etcd is down", 7),
        (refusal(403, "pods is forbidden", json!({})), "pods is forbidden", 2),
        (reply(401, "", ""), "they have expired", 2),
        (reply(200, "", "<html>"), "could not decode the answer for /api/v1/pods", 2),
        (page("a", &[1]), "the same page", 2),
        (Reply::Close(HALF_A_BODY.into()), "broke", 7),
    ];
    for (failure, message, requests) in cases {
        let server = Server::scripted(vec![page("a", &[1]), failure]);
        let error = pods(&server).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert_eq!(server.requests().len(), requests, "{message}");
    }
}

#[test]
fn a_silent_server_is_not_waited_for_once_per_list() {
    let server = Server::scripted(vec![Reply::Stall(String::new())]);
    let api = server.api(Limits { first_contact: BRIEF, ..LONG_TIMEOUTS });
    for result in api.list(&vec![request("/api/v1/pods"); 20], numbers) {
        assert!(matches!(result, Err(ApiError::Timeout { after: BRIEF, .. })), "{result:?}");
    }
    assert!(server.requests().len() <= batch::MAX_CONCURRENT_REQUESTS);
}

#[test]
fn a_stalled_body_times_out_and_its_connection_is_closed() {
    let server = Server::scripted(vec![Reply::Stall(HALF_A_BODY.into())]);
    let api = server.api(Limits { request: BRIEF, ..LONG_TIMEOUTS });
    let result = api.get("/version");
    assert!(matches!(result, Err(ApiError::Timeout { after: BRIEF, .. })), "{result:?}");
    assert_eq!(server.departures.recv_timeout(LONG_TIMEOUTS.request), Ok(()));
}

#[test]
fn a_closed_port_is_unreachable() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let result = api_at(&format!("http://{}", socket.local_addr().unwrap()), LONG_TIMEOUTS).server_version();
    assert!(matches!(result, Err(ApiError::Unreachable { .. })), "{result:?}");
}

#[test]
fn a_server_that_does_not_speak_tls_is_a_tls_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        io::copy(&mut stream, &mut io::sink())
    });
    let result = api_at(&url, LONG_TIMEOUTS).server_version();
    assert!(matches!(result, Err(ApiError::Tls { .. })), "{result:?}");
}

#[test]
fn secrets_are_never_requested() {
    let server = Server::scripted(vec![page("", &[])]);
    let api = server.api(LONG_TIMEOUTS);
    for path in [
        "/api/v1/secrets",
        "/api/v1/secrets?limit=1",
        "/api/v1/namespaces/shop/secrets",
        "/api/v1/namespaces/shop/secrets/db",
        "/api/v1/watch/namespaces/shop/secrets",
        "/api/v1/namespaces/shop/pods/../secrets",
        "/api/v1//secrets",
        "/api/v1/%73ecrets",
    ] {
        assert!(api.get(path).is_err(), "{path}");
        assert!(api.list(&[request(path)], numbers)[0].is_err(), "{path}");
    }
    assert_eq!(server.requests(), [""; 0]);
    assert_eq!(path::check("/api/v1/namespaces/secrets/pods/secrets"), Ok(()));
}
