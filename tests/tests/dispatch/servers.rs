//! Calls to the servers that apps really run on, and from a host that is short of room.

use std::net::TcpStream;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use timewindow_tests::{
    App, Ca, Fault, Project, Proxy, Reply, Running, binary, free_port, require, wait_until,
};

use crate::rig::{Rig, at, with_status};

fn many_routes(count: usize) -> String {
    let lines = (0..count).map(|number| format!("'/{number}' = '@hourly'\n"));
    format!("attempts = 1\n[routes]\n{}", String::from_iter(lines))
}

fn wait_for_port(port: u16) {
    wait_until("the server listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

#[test]
fn a_node_handler_streams_to_its_end_and_a_cut_body_fails() {
    const HANDLER: &str = "
        const { writeFileSync } = require('fs');
        const { Readable, pipeline } = require('stream');
        async function* work(path) {
          for (let line = 0; line < 200; line++) {
            if (path == '/cut' && line == 150) throw new Error('crashed');
            await new Promise(resolve => setTimeout(resolve, 1));
            yield 'x'.repeat(100) + '\\n';
          }
          writeFileSync('.' + path, 'finished');
          yield 'all done';
        }
        require('http')
          .createServer((request, response) => pipeline(Readable.from(work(request.url)), response, () => {}))
          .listen(process.argv[1], '127.0.0.1');";
    let Some(node) = require("node", "apt-get install nodejs") else {
        return;
    };
    let rig = Rig::new(
        "[routes]\n'/plain' = '@hourly'\n'/cut' = '@hourly'
         '/expected' = { schedule = '@hourly', expect_body = 'all done' }",
    );
    let port = free_port();
    let _server = rig
        .project
        .program(node)
        .args(["-e", HANDLER, &port.to_string()])
        .spawn();
    wait_for_port(port);

    let tick = rig
        .command("10:01")
        .env("CRON_BASE_URL", format!("http://127.0.0.1:{port}"));
    let output = tick.output().exits(1);
    assert_eq!(with_status(&output, "ok"), ["/plain", "/expected"]);
    assert_eq!(rig.project.read("plain"), "finished");
}

/// nginx with its default limits, in front of the rig's app. It serves `cert.pem` and `key.pem`.
fn nginx(rig: &Rig) -> Option<(Running, u16)> {
    let program = require("nginx", "apt-get install nginx-light")?;
    let (port, app) = (free_port(), rig.app.url());
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temp;"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
         http {{ access_log access.log; {folders}
           server {{
             listen 127.0.0.1:{port} ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;
             location / {{ proxy_pass {app}; }}
           }}
         }}"
    );
    rig.project.write("nginx.conf", config);
    let server = rig
        .project
        .program(program)
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
    let server = server.arg(rig.project.folder()).spawn();
    wait_for_port(port);
    Some((server, port))
}

#[test]
fn every_route_is_called_once_though_nginx_ends_a_connection_at_1000_requests() {
    let (rig, ca) = (Rig::new(&many_routes(1100)), Ca::for_loopback());
    std::fs::copy(ca.certificate(), rig.project.path("cert.pem")).unwrap();
    std::fs::copy(ca.key(), rig.project.path("key.pem")).unwrap();
    let Some((_server, port)) = nginx(&rig) else {
        return;
    };
    let tick = rig
        .command("10:01")
        .env("CRON_BASE_URL", format!("https://127.0.0.1:{port}"));
    tick.env("SSL_CERT_FILE", ca.root()).output().exits(0);

    let mut called = rig.called();
    assert_eq!(called.len(), 1100);
    called.dedup();
    assert_eq!(called.len(), 1100);
    assert!(rig.project.read("access.log").contains("HTTP/2.0"));
}

#[test]
fn a_burst_of_calls_over_http2_shares_one_handshake() {
    if require("faketime", "apt-get install faketime").is_none() {
        return;
    }
    let (rig, ca) = (Rig::new(&many_routes(60)), Ca::for_loopback());
    std::fs::copy(ca.certificate(), rig.project.path("cert.pem")).unwrap();
    std::fs::copy(ca.key(), rig.project.path("key.pem")).unwrap();
    let Some((_server, port)) = nginx(&rig) else {
        return;
    };
    let proxy = Proxy::start(port, |_| Fault::None);
    let origin = format!("https://127.0.0.1:{}", proxy.port());
    // Calls wait only a second for another's handshake, which a starved machine may need.
    let slowly = rig.project.faketime().args(["-f", "+0 x0.05"]);
    let tick = slowly
        .arg(binary("dispatch"))
        .arg(format!("--at={}", at("10:01")));
    let tick = tick.env("CRON_BASE_URL", origin);
    tick.env("SSL_CERT_FILE", ca.root()).output().exits(0);
    assert_eq!((rig.called().len(), proxy.connections()), (60, 1));
}

/// Whether a tick gets through to `host`, which serves the rig's `cert.pem`.
fn trusts(rig: &Rig, host: &str, trusted: &str) -> Option<bool> {
    let (_server, port) = nginx(rig)?;
    let tick = rig
        .command("10:01")
        .env("CRON_BASE_URL", format!("https://{host}:{port}"));
    tick.args(["--state", "none"])
        .env("SSL_CERT_FILE", trusted)
        .output();
    Some(!rig.called().is_empty())
}

#[test]
fn a_self_signed_certificate_is_trusted_if_it_is_listed_and_has_the_name() {
    let Some(openssl) = require("openssl", "apt-get install openssl") else {
        return;
    };
    let rig = Rig::new(&many_routes(1));
    let make = |options: &str| {
        let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem \
                       -subj /CN=localhost";
        let words = request.split_whitespace().chain(options.split_whitespace());
        rig.project.program(&openssl).args(words).output().exits(0);
    };
    make("-out other.pem");
    for (options, right, wrong) in [
        ("", "localhost", "127.0.0.1"),
        (
            "-addext subjectAltName=IP:127.0.0.1",
            "127.0.0.1",
            "localhost",
        ),
    ] {
        make(&format!("-out cert.pem {options}"));
        assert_ne!(trusts(&rig, right, "cert.pem"), Some(false));
        assert_ne!(trusts(&rig, wrong, "cert.pem"), Some(true));
        assert_ne!(trusts(&rig, right, "other.pem"), Some(true));
    }
}

#[test]
fn a_self_signed_certificate_is_trusted_only_between_its_dates() {
    let rig = Rig::new(&many_routes(1));
    for (from, until, valid) in [(2000, 2001, false), (2000, 2999, true), (2998, 2999, false)] {
        let mut certificate = CertificateParams::new(["localhost".to_owned()]).unwrap();
        certificate.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        certificate.not_before = rcgen::date_time_ymd(from, 1, 1);
        certificate.not_after = rcgen::date_time_ymd(until, 1, 1);
        let key = KeyPair::generate().unwrap();
        rig.project
            .write("cert.pem", certificate.self_signed(&key).unwrap().pem());
        rig.project.write("key.pem", key.serialize_pem());
        assert_ne!(trusts(&rig, "localhost", "cert.pem"), Some(!valid));
    }
}

#[test]
fn calls_wait_for_a_file_descriptor() {
    let ca = Ca::for_loopback();
    let config = format!("concurrency = 200\n{}", many_routes(200));
    let app = App::start_tls(&ca, |_| Reply::ok("ok").after(Duration::from_millis(300)));
    let rig = Rig::of(Project::new(&[("dispatch.toml", &config)]), app);
    for host in ["127.0.0.1", "localhost"] {
        rig.project
            .program("sh")
            .args(["-c", r#"ulimit -n 48 && exec "$0" --at "$1""#])
            .arg(binary("dispatch"))
            .arg(at("10:01").to_string())
            .env(
                "CRON_BASE_URL",
                format!("https://{host}:{}", rig.app.port()),
            )
            .env("TIMEWINDOW_STATE", format!("{host}.db"))
            .env("SSL_CERT_FILE", ca.root())
            .output()
            .exits(0)
            .never_says("retrying");
        assert_eq!(rig.called().len(), 200);
    }
}
