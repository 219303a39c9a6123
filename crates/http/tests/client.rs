//! The client against raw loopback sockets.
#![cfg(test)]

use std::time::{Duration, UNIX_EPOCH};

use timewindow_http::{Client, Error, Method, Request, Response, Url, is_loopback};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

const LONG: Duration = Duration::from_secs(60);

/// Answers one request with `reply`, then holds the connection open or closes it.
async fn server(reply: impl AsRef<[u8]>, hold: bool) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hunter2", listener.local_addr().unwrap());
    let reply = reply.as_ref().to_vec();
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        assert_ne!(socket.read(&mut [0; 4096]).await.unwrap(), 0);
        socket.write_all(&reply).await.unwrap();
        if hold {
            std::future::pending::<()>().await;
        }
    });
    url.parse().unwrap()
}

async fn get(url: Url, timeout: Duration, limit: usize) -> Result<Response, Error> {
    let request = Request::new(Method::GET, url, timeout).body_limit(limit);
    Client::new().send(request).await
}

#[tokio::test]
async fn a_body_at_the_limit_is_whole_and_one_byte_more_is_truncated() {
    for (limit, body, truncated) in [(5, "hello", false), (4, "hell", true)] {
        let url = server("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello", true).await;
        let response = get(url, LONG, limit).await.unwrap();
        assert_eq!((&*response.text(), response.truncated), (body, truncated));
    }
}

#[tokio::test]
async fn draining_keeps_the_start_sees_the_rest_and_fails_if_it_is_cut() {
    for (length, whole) in [(5, true), (6, false)] {
        let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\nhello");
        let request = Request::new(Method::GET, server(reply, false).await, LONG).body_limit(2);
        let mut seen = Vec::new();
        let inspect = |piece: &[u8]| {
            seen.extend_from_slice(piece);
            std::ops::ControlFlow::Continue(())
        };
        let response = Client::new().send_and_stream(request, inspect).await;
        let kept = response.map(|response| (response.body, response.truncated));
        assert_eq!(kept.ok(), whole.then(|| (b"he".to_vec(), true)));
        assert_eq!(seen, b"hello");
    }
}

#[tokio::test]
async fn the_limit_counts_a_body_once_it_is_decompressed() {
    // A hundred `é` in windows-1252.
    let gzip = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x7b\xf9\x92\xf6\x00\x00\xea\xd1\x8a\x3c\x64\x00\x00\x00";
    let head = "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\
                content-type: text/plain; charset=windows-1252\r\n\r\n";
    for (limit, letters, truncated) in [(100, 100, false), (99, 99, true)] {
        let url = server([head.as_bytes(), gzip].concat(), false).await;
        let request = Request::new(Method::GET, url, LONG).body_limit(limit);
        let response = Client::new().send(request).await.unwrap();
        let content_type = response.headers["content-type"].clone();
        let text = timewindow_http::decode_text(content_type, response.body).await;
        assert_eq!(text.unwrap(), "é".repeat(letters));
        assert_eq!(response.truncated, truncated);
    }
    let empty = "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: 0\r\n\r\n";
    get(server(empty, true).await, LONG, 9).await.unwrap();
}

#[tokio::test]
async fn an_empty_body_has_a_length_if_the_method_may_have_one() {
    for method in ["POST", "PUT", "PATCH", "DELETE", "GET", "HEAD"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let request = Request::new(method.parse().unwrap(), url.parse().unwrap(), LONG);
        tokio::spawn(async { Client::new().send(request).await });
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(socket.read_u8().await.unwrap().into());
        }
        let expected = !["GET", "HEAD"].contains(&method);
        assert_eq!(head.contains("content-length: 0"), expected, "{head}");
    }
}

#[tokio::test]
async fn a_redirect_is_returned() {
    let reply = "HTTP/1.1 308 Moved\r\nlocation: /b\r\ncontent-length: 0\r\n\r\n";
    let response = get(server(reply, true).await, LONG, 9).await.unwrap();
    assert_eq!(response.status, 308);
    assert_eq!(response.header("location"), Some("/b"));
}

#[tokio::test]
async fn a_refused_connection_sent_nothing_and_names_no_url() {
    let unlistening = TcpSocket::new_v4().unwrap();
    unlistening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/hunter2", unlistening.local_addr().unwrap());
    let error = get(url.parse().unwrap(), LONG, 9).await.unwrap_err();
    assert!(!error.may_have_been_received());
    assert!(error.to_string().contains("refused"), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_timeout_in_the_handshake_sent_nothing() {
    let mut url = server("", true).await;
    url.set_scheme("https").unwrap();
    let error = get(url, Duration::from_millis(200), 9).await.unwrap_err();
    assert_eq!(error, Error::Connect("timed out".into()));
}

#[tokio::test]
async fn a_hung_body_and_a_dropped_connection_may_have_been_received() {
    let timeout = Duration::from_secs(1);
    let hung = server("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhe", true).await;
    let error = get(hung, timeout, 9).await.unwrap_err();
    assert_eq!(error, Error::TimedOut(timeout));
    assert!(error.may_have_been_received());

    let error = get(server("", false).await, LONG, 9).await.unwrap_err();
    assert!(matches!(error, Error::Broken(_)) && error.may_have_been_received());
}

#[tokio::test]
async fn retry_after_is_seconds_or_a_date() {
    let now = UNIX_EPOCH + Duration::from_secs(60);
    for (value, seconds) in [
        ("7", Some(7)),
        ("Thu, 01 Jan 1970 00:01:30 GMT", Some(30)),
        ("Thu, 01 Jan 1970 00:00:30 GMT", Some(0)),
        ("soon", None),
    ] {
        let reply = format!("HTTP/1.1 429 No\r\nretry-after: {value}\r\n\r\n");
        let response = get(server(reply, false).await, LONG, 9).await.unwrap();
        assert_eq!(response.retry_after(now), seconds.map(Duration::from_secs));
    }
}

#[test]
fn loopback_is_known_by_name_and_address() {
    let check = |host| is_loopback(&format!("http://{host}/").parse().unwrap());
    for host in ["LOCALHOST", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]"] {
        assert!(check(host), "{host}");
    }
    for host in ["localhost.example.com", "128.0.0.1", "[::2]"] {
        assert!(!check(host), "{host}");
    }
}
