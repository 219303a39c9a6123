//! Variables, service files and the sources of a password, with `psql` as the reference.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

const WHO: &str = "concat_ws(' ', current_user, current_database(), current_setting('work_mem'))";
const PASSWORD: &str = Postgres::PASSWORD;

/// Writes a file, and gives its path.
fn write(files: &Project, name: &str, text: &str, mode: u32) -> String {
    files.write(name, text);
    fs::set_permissions(files.path(name), Permissions::from_mode(mode)).unwrap();
    files.path(name).to_str().unwrap().to_owned()
}

#[test]
fn variables_and_services_lead_where_they_lead_psql() {
    let Some(server) = server() else { return };
    let (port, files) = (server.port().to_string(), Project::new(&[]));
    let services = format!(
        "# A comment\r\n[other]\nuser=nobody\n\n  [app]  \r\n user=plain\r\nuser=nobody\npassword={PASSWORD}\n\
         dbname=template1\n[spaced]\nuser = plain\n[nested]\nservice=app\n"
    );
    let file = write(&files, "pg_service.conf", &services, 0o644);
    let (empty, absent) = (write(&files, "empty", "", 0o644), file.clone() + "~");
    let folder = files.folder().to_str().unwrap();
    let (by_file, app) = (("PGSERVICEFILE", &*file), ("PGSERVICE", "app"));
    let (password, options) = (("PGPASSWORD", PASSWORD), ("PGOPTIONS", "-c work_mem=7MB"));
    for (address, more, expected) in [
        ("postgres://", &[password][..], Some("monitor postgres 4MB")),
        ("postgres://", &[], None),
        (
            "user=plain",
            &[password, options],
            Some("plain postgres 7MB"),
        ),
        (
            "options=''",
            &[password, options],
            Some("monitor postgres 4MB"),
        ),
        ("password=''", &[password], None),
        ("service=app", &[by_file], Some("plain template1 4MB")),
        (
            "postgres:///postgres",
            &[by_file, app],
            Some("plain postgres 4MB"),
        ),
        (
            "service=app",
            &[("PGSERVICEFILE", &empty), ("PGSYSCONFDIR", folder)],
            Some("plain template1 4MB"),
        ),
        (
            "service=app",
            &[("PGSERVICEFILE", &absent), ("PGSYSCONFDIR", folder)],
            None,
        ),
        ("service=absent", &[by_file, password], None),
        ("service=spaced", &[by_file, password], None),
        ("service=nested", &[by_file, password], None),
    ] {
        let always = [
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &port),
            ("PGUSER", "monitor"),
            ("PGDATABASE", "postgres"),
        ];
        let variables = [&always, more].concat();
        let both = ours_and_libpqs(&server, address, &variables, WHO);
        assert_eq!(both.each_ref().map(Option::as_deref), [expected; 2]);
    }
}

#[test]
fn the_password_file_gives_each_host_its_own_as_in_psql() {
    let Some(server) = server() else { return };
    server.run(r"ALTER ROLE monitor PASSWORD 'a:b\c'");
    let (port, files, right) = (server.port(), Project::new(&[]), r"a\:b\\c");
    let one = format!("postgres://monitor@127.0.0.1:{port}/postgres");
    let closed = timewindow_tests::free_port();
    let two = format!("postgres://monitor@127.0.0.1:{closed},127.0.0.1:{port}/postgres");
    for (address, text, mode, connects) in [
        (
            &one,
            format!(
                "#*:*:*:*:no\n\n*:*:*:plain:no\n127.0.0.1:{port}:postgres:monitor:{right}\r\n*:*:*:*:no"
            ),
            0o600,
            true,
        ),
        (&one, format!("*:*:*:*:{right}:comment"), 0o400, true),
        (&one, format!("*:*:*:*:{right}"), 0o640, false),
        (
            &one,
            format!("localhost:*:*:*:{right}\n*:*:other:*:{right}\n\\*:*:*:*:{right}"),
            0o600,
            false,
        ),
        (
            &two,
            format!("*:{closed}:*:*:no\n*:{port}:*:*:{right}"),
            0o600,
            true,
        ),
        (&two, format!("*:{closed}:*:*:{right}"), 0o600, false),
    ] {
        _ = fs::remove_file(files.path("pgpass"));
        let file = write(&files, "pgpass", &text, mode);
        let both = ours_and_libpqs(&server, address, &[("PGPASSFILE", &file)], WHO);
        assert_eq!(both.map(|it| it.is_some()), [connects; 2], "{text}");
    }
}

#[test]
fn libpqs_files_may_have_a_byte_order_mark_and_a_mistake_is_shown_where_it_is() {
    let Some(server) = server() else { return };
    let project = with_queries("service=app", &["queries.one = 'SELECT 1'"]);
    let passwords = write(
        &project,
        "pgpass",
        &format!("\u{feff}*:*:*:*:{PASSWORD}"),
        0o600,
    );
    let service = "\u{feff}[app]\nhost=127.0.0.1\nuser=monitor\ndbname=postgres";
    let services = write(
        &project,
        "services",
        &format!("{service}\nport={}", server.port()),
        0o600,
    );
    let project = project
        .env("PGPASSFILE", &passwords)
        .env("PGSERVICEFILE", &services);
    project.run("collectd now").exits(0);
    project.write("services", format!("{service}\nport='1'"));
    project.run("collectd now").exits(2).says("services:5");
}

#[test]
fn a_password_is_masked_wherever_it_came_from() {
    let Some(server) = server() else { return };
    server.run(&format!(
        "CREATE TABLE notes AS SELECT '{PASSWORD}' AS note; GRANT SELECT ON notes TO monitor"
    ));
    let address = format!(
        "host=127.0.0.1 port={} user=monitor dbname=postgres",
        server.port()
    );
    let queries = "queries = { data = 'TABLE notes', error = 'SELECT note::int FROM notes' }";
    for (more, line) in [
        ("passfile=pgpass", ""),
        ("service=app", ""),
        ("password=outdated", "password_command = 'cat token'"),
    ] {
        let project = with_queries(&format!("{address} {more}"), &[queries, line]);
        write(&project, "pgpass", &format!("*:*:*:*:{PASSWORD}"), 0o600);
        write(&project, "token", &format!("{PASSWORD}\r\n"), 0o600);
        let services = write(
            &project,
            "services",
            &format!("[app]\npassword={PASSWORD}"),
            0o600,
        );
        let project = project.env("PGSERVICEFILE", services);
        project.run("collectd now").exits(1).never_says(PASSWORD);
        project.run("collectd export").never_says(PASSWORD);
        assert_eq!(show(&project, "db")["data"]["data"][0]["note"], "***");
    }
}

#[test]
fn the_password_command_runs_for_each_collection() {
    let Some(server) = server() else { return };
    let url = format!("postgres://monitor@127.0.0.1:{}/postgres", server.port());
    let project = with_queries(
        &url,
        &[
            "password_command = ['sh', 'script']",
            "queries.q = 'SELECT 1'",
        ],
    );
    let daemon = Daemon::start(&project);
    for (script, code) in [
        (format!("echo {PASSWORD}"), 0),
        ("echo expired".to_owned(), 1),
        (format!("set -x; echo {PASSWORD}; false"), 1),
        (format!("echo {PASSWORD}; echo more"), 1),
        ("yes".to_owned(), 1),
        (String::new(), 1),
        (format!("printf {PASSWORD}"), 0),
    ] {
        project.write("script", script);
        project.run("collectd now").exits(code).never_says(PASSWORD);
    }
    daemon.stop().never_says(PASSWORD);

    let project = with_queries(
        &url,
        &["password_command = 'sleep 1000'", "timeout = '100ms'"],
    );
    project.run("collectd now").exits(1);
    assert_eq!(show(&project, "db")["status"], "timed_out");
}
