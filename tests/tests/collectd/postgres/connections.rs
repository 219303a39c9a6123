//! How many connections a server gets.

use std::net::TcpListener;

use super::*;

fn sources(count: usize, top: &str, source: impl Fn(usize) -> String) -> Project {
    let sources = (0..count).map(|index| format!("[sources.s{index}]\n{}", source(index)));
    project(&[NEVER, top, &Vec::from_iter(sources).join("\n")])
}

#[test]
fn a_server_gets_four_connections_or_as_many_as_are_allowed() {
    let Some(server) = server() else { return };
    for (top, limit) in [("", 4), ("postgres_connections = 6", 6)] {
        let _holder = hold(&server, "SELECT pg_advisory_xact_lock(1)");
        // However it is spelled, it is one server.
        let addresses = [
            server.socket(),
            server.url("plain").replace("127.0.0.1", "localhost"),
        ];
        let project = sources(30, top, |index| {
            format!(
                "postgres = \"{}\"\nlock_timeout = '1m'\nstatement_timeout = '1m'
             queries.wait = 'SELECT pg_advisory_xact_lock_shared(1)'",
                addresses[index % 2]
            )
        });
        let now = project.command("collectd now").spawn();
        let count = |condition: &str| -> usize {
            let sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'collectd'";
            server
                .run(&format!("{sql} AND {condition}"))
                .parse()
                .unwrap()
        };
        wait_until("the connections wait", || {
            limit <= count("wait_event = 'advisory'")
        });
        assert_eq!(count("true"), limit);
        server.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
        now.wait().exits(0);
        wait_until("they have ended", || count("true") == 0);
    }
}

#[test]
fn waiting_for_a_connection_is_not_a_timeout() {
    let Some(server) = server() else { return };
    // Together they take twice as long as one may.
    let project = sources(40, "postgres_connections = 1\ntimeout = '3s'", |_| {
        format!(
            "postgres = \"{}\"\nqueries.nap = 'SELECT pg_sleep(0.15)'",
            server.socket()
        )
    });
    project.run("collectd now").exits(0);
}

#[test]
fn the_sources_of_a_silent_server_time_out_together() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let project = sources(100, "timeout = '500ms'", |_| {
        format!("postgres = 'postgres://me@{address}'")
    });
    project.run("collectd now").exits(1);
    assert!(
        export(&project)
            .iter()
            .all(|snapshot| snapshot["status"] == "timed_out")
    );
    silent.set_nonblocking(true).unwrap();
    let attempts = silent.incoming().take_while(Result::is_ok).count();
    assert!(
        attempts < 100,
        "each of them waited out a timeout of its own"
    );
}

#[test]
fn a_hung_source_with_room_for_a_large_result_delays_no_other() {
    let Some(server) = server() else { return };
    let project = sources(2, "max_output = '256MiB'\ntimeout = '1h'", |index| {
        let (socket, seconds) = (server.socket(), [1000, 0][index]);
        format!(
            "postgres = \"{socket}\"\nstatement_timeout = '1h'\nqueries.nap = 'SELECT pg_sleep({seconds})'"
        )
    });
    let _daemon = Daemon::start(&project);
    let _hung = project.command("collectd now s0").spawn();
    wait_until("it hangs", || {
        server.run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    project.run("collectd now s1").exits(0);
}
