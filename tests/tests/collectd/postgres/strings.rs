//! Connection strings, with `psql` as the reference.

use super::*;

const WHO: &str = "concat_ws(' ', current_user, current_database(), inet_server_port(), current_setting('work_mem'), chr(233))";

#[test]
fn a_string_leads_where_it_leads_psql() {
    let Some(server) = server() else { return };
    let (port, password) = (server.port(), Postgres::PASSWORD);
    let (url, me) = (
        server.url("monitor"),
        format!("postgresql://monitor:{password}"),
    );
    let socket = server.socket();
    let folder = socket.split('\'').nth(1).unwrap();
    let closed = timewindow_tests::free_port();
    for (address, connects) in [
        (
            format!("{me}@localhost:{port}/postgres?host={folder}"),
            true,
        ),
        (
            format!("{me}@{}:{port}/postgres", folder.replace('/', "%2F")),
            true,
        ),
        (
            format!("{me}@127.0.0.1:{closed}/postgres?port={port}"),
            true,
        ),
        (format!("{me}@/postgres?host=127.0.0.1&port={port}"), true),
        (
            format!("{me}@:{port}?hostaddr=127.0.0.1&dbname=template1"),
            true,
        ),
        (
            format!("{me}@[::1]:{closed},127.0.0.1:{port}/postgres"),
            true,
        ),
        (format!("{url}?user=plain&dbname=template1"), true),
        (
            format!("{url}?client_encoding=UTF8&options=-c%20work_mem%3D7MB"),
            true,
        ),
        (
            format!("{url}?ssl=true&gssencmode=disable&sslcompression=0&sslsni=1"),
            true,
        ),
        (
            format!(
                "{url}?keepalives_count=3&fallback_application_name=x&target_session_attrs=read-write"
            ),
            true,
        ),
        (
            format!(
                "host=127.0.0.1 port={closed} port = '{port}' user=monitor password={password} dbname=postgres"
            ),
            true,
        ),
        (format!("{url}?port={closed}"), false),
        (format!("{url}?target_session_attrs=read-only"), false),
        (format!("{url}?gssencmode=require"), false),
        (format!("{url}?sslmod=require"), false),
    ] {
        let [ours, libpqs] = ours_and_libpqs(&server, &address, &[], WHO);
        assert_eq!((ours.is_some(), &ours), (connects, &libpqs), "{address}");
    }
}

#[test]
fn a_host_that_never_answers_gives_way_to_the_next() {
    let Some(server) = server() else { return };
    let frozen = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@{},", frozen.local_addr().unwrap());
    for query in ["", "?connect_timeout=1"] {
        let url = server.url("monitor").replace('@', &hosts) + query;
        collect(&url, &["timeout = '20s'", "queries.q = 'SELECT 1'"], 0);
    }
}

#[test]
fn parameters_of_other_clients_pass_and_any_other_is_named() {
    let Some(server) = server() else { return };
    let url = server.url("monitor")
        + "?schema=public&pgbouncer=true&pool_timeout=9&client_encoding=LATIN1";
    let snapshot = collect(&url, &["queries.q = 'SELECT chr(233)'"], 0);
    assert_eq!(snapshot["data"]["q"][0]["chr"], "é");
    with_queries(&(url + "&shema=public"), &[])
        .run("collectd now")
        .exits(2)
        .says("`shema`")
        .never_says(Postgres::PASSWORD);
}

#[test]
fn the_password_is_masked_in_the_data_however_it_is_spelled() {
    let Some(server) = server() else { return };
    server.run(
        "CREATE TABLE notes AS SELECT 'it''s my?secret' AS note; GRANT SELECT ON notes TO monitor",
    );
    server.run("ALTER ROLE monitor PASSWORD 'it''s my?secret'");
    let port = server.port();
    for address in [
        format!("postgres://monitor:it%27s%20my?secret@127.0.0.1:{port}/postgres"),
        format!("postgres://monitor@127.0.0.1:{port}/postgres?password=it%27s%20my%3Fsecret"),
        format!(
            r"host=127.0.0.1 port={port} user=monitor dbname=postgres password = 'it\'s my?secret'"
        ),
    ] {
        let snapshot = collect(&address, &["queries.q = 'TABLE notes'"], 0);
        assert_eq!(snapshot["data"]["q"][0]["note"], "***", "{address}");
    }
}
