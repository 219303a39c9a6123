//! The HTTP API.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use crate::kit::*;

#[test]
fn no_route_but_health_answers_without_the_token() {
    let project = project(&[NEVER, ONE]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    assert_eq!(
        daemon.ask_with("GET /health", "Accept: */*"),
        (200, "{\"status\":\"ok\"}\n".into())
    );

    let wrong = [
        "Accept: */*".to_owned(),
        "Authorization: Bearer".to_owned(),
        format!("Authorization: {TOKEN}"),
        format!("Authorization: Digest {TOKEN}"),
        format!("Authorization: Bearer {TOKEN}x"),
        format!("Authorization: Bearer {}", &TOKEN[..TOKEN.len() - 1]),
    ];
    let routes = [
        ("GET /status", 200),
        ("HEAD /status", 200),
        ("GET /metrics", 200),
        ("GET /export", 200),
        ("POST /collect/now", 200),
        ("GET /collect/now", 405),
        ("GET /", 200),
        ("GET /nothing", 404),
        ("GET /health/../status", 404),
    ];
    for (route, code) in routes {
        for header in &wrong {
            assert_eq!(
                daemon.ask_with(route, header).0,
                401,
                "{route} with {header}"
            );
        }
        assert_eq!(
            daemon
                .ask_with(route, &format!("authorization: bearer {TOKEN}"))
                .0,
            code,
            "{route}"
        );
    }
    assert_eq!(export(&project).len(), 1);

    let stranger = |line| project.command(line).env("COLLECTD_TOKEN", "").output();
    stranger("collectd now").exits(2).says("set COLLECTD_TOKEN");
    stranger("collectd status")
        .exits(0)
        .says("only what is stored");
}

#[test]
fn a_generated_token_is_private_and_survives_a_restart() {
    let (project, file) = (
        project(&[NEVER, ONE]),
        ".timewindow/collectd.snapshots.db.token",
    );
    let output = Daemon::start(&project).stop();
    let token = project.read(file);
    output.never_says(&token);
    for name in [file, ".timewindow/collectd.snapshots.db", ".timewindow"] {
        assert_eq!(
            project.path(name).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
    let daemon = Daemon::start(&project);
    assert_eq!(
        daemon
            .ask_with("GET /status", &format!("Authorization: Bearer {token}"))
            .0,
        200
    );
    assert_eq!(daemon.ask("GET /status").0, 401);
}

#[test]
fn routes_take_sources_and_refuse_what_they_do_not_know() {
    let project =
        project(&[NEVER, ONE, "sources.'b & c'.command = 'false'"]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    for (request, code) in [
        ("POST /collect/now?source=a", 200),
        ("POST /collect/now?source=b+%26+c", 502),
        ("POST /collect/now?source=a&source=z", 404),
        ("POST /collect/now?sources=a", 400),
        ("GET /export?source=z", 404),
        ("GET /export?since=soon", 400),
    ] {
        assert_eq!(daemon.ask(request).0, code, "{request}");
    }
    project
        .command("collectd now")
        .arg("b & c")
        .output()
        .exits(1)
        .says("exited with 1");

    let all = export(&project);
    assert_eq!(all.len(), 3);
    assert_eq!(lines(&daemon.ask("GET /export").1), all);
    assert_eq!(
        lines(&daemon.ask("GET /export?source=a&since=1h").1),
        all[..1]
    );
    assert_eq!(
        lines(&daemon.ask("GET /status").1)[0]["sources"][1]["failures_in_a_row"],
        2
    );
}

#[test]
fn slow_and_oversized_requests_do_not_hold_up_collection() {
    let big = "sources.big = { command = 'yes | head -c 4000000', schedule = '@every 36500d' }";
    let project = project(&["schedule = '@every 50ms'", ONE, big]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    project.run("collectd now big").exits(0);
    let send = |request: &[u8]| {
        let mut socket = TcpStream::connect(&daemon.address).unwrap();
        // The daemon may hang up first.
        let _ = socket.write_all(request);
        socket
    };
    let answer = |mut socket: TcpStream| {
        let mut answer = Vec::new();
        let _ = socket.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    };

    let oversized = answer(send(
        format!("GET /health HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(1 << 20)).as_bytes(),
    ));
    assert!(
        oversized.is_empty() || oversized.starts_with("HTTP/1.1 431"),
        "{oversized}"
    );
    let endless_body = answer(send(
        b"POST /collect/now HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
    ));
    assert!(endless_body.starts_with("HTTP/1.1 401"), "{endless_body}");

    let _never_read =
        send(format!("GET /export HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n\r\n").as_bytes());
    let mut unfinished = Vec::from_iter((0..150).map(|_| send(b"GET /health HTTP/1.1\r\nX: ")));
    let before = daemon.process.printed().matches("collected").count();
    daemon.until_said("collected", before + 5);
    assert_eq!(answer(unfinished.remove(0)), "", "it is hung up on");
    assert_eq!(daemon.ask("GET /health").0, 200);
    daemon.stop();
}

#[test]
fn probes_answer_whatever_other_clients_do() {
    let big = "sources.big.command = 'yes | head -c 6000000'";
    let project = project(&[NEVER, HELD, big]).env("COLLECTD_TOKEN", TOKEN);
    let daemon = Daemon::start(&project);
    project.run("collectd now big").exits(0);

    let _stuck = Vec::from_iter((0..130).map(|_| daemon.send("GET /export")));
    (0..130).for_each(|_| drop(daemon.send("POST /collect/now?source=a")));
    let _idle = Vec::from_iter((0..200).map(|_| TcpStream::connect(&daemon.address).unwrap()));
    for probe in ["GET /health", "GET /status", "GET /metrics"] {
        assert_eq!(daemon.ask(probe).0, 200);
    }
    assert_eq!(daemon.ask("GET /export").0, 429);

    project.write("go", "");
    project.run("collectd now a").exits(0);
    assert!(
        show(&project, "a")["id"].as_u64() < Some(10),
        "demands were shared"
    );
}
