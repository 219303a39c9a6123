//! PostgreSQL sources: the built-in set beside `psql`, and memory beside the result.

use timewindow_tests::{Ca, Postgres, Project, bench};

use crate::{project, verdict};

pub fn all() {
    let Some(mut server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    server.preload_statements();
    let source = |lines: &str| {
        let source = format!("postgres = '{}'\n{lines}", server.url("monitor"));
        project("max_output = '256MiB'", 1, |_| source.clone())
    };
    let (idle, builtin) = (source("queries.q = 'SELECT 1'"), source(""));
    builtin.write("set.sql", statements(&server, &builtin));

    let mut made = 0;
    for (tables, rounds) in [(100, 30), (20_000, 3)] {
        // A transaction holds a lock for each table that it makes.
        for first in (made..tables).step_by(100) {
            server.run(&format!(
                "DO $$BEGIN FOR n IN {first}..{first} + 99 LOOP
                 EXECUTE format('CREATE TABLE t%s (id serial PRIMARY KEY, n int)', n); END LOOP; END$$"
            ));
        }
        made = tables;
        server
            .run("ANALYZE pg_class, pg_attribute, pg_index, pg_depend, pg_sequence, pg_constraint");
        let psql = || {
            let psql = server.program("psql").args(["-XAt", "-vON_ERROR_STOP=1"]);
            psql.args([
                server.url("monitor"),
                format!("-f{}", builtin.path("set.sql").display()),
            ])
        };
        let times = bench::race(rounds, || builtin.command("collectd now"), psql);
        let work = format!("the built-in set, {tables} tables");
        bench::print_ratio(&work, "psql", times, 1.0);
    }

    let peak = |it: &Project| bench::peak_megabytes(it.command("collectd now")).unwrap_or(f64::NAN);
    let rows = source("queries.q = 'SELECT n, md5(n::text) FROM generate_series(1, 1000000) AS n'");
    for (work, project) in [("the built-in set", builtin), ("a million rows", rows)] {
        let more = peak(&project) - peak(&idle);
        let data = project.run("collectd show s0 --json").exits(0).json()["data"].to_string();
        let size = data.len() as f64 / 1e6;
        println!(
            "{:<46} {more:>6.1} MB more for {size:.1} MB; under twice: {}",
            format!("memory, {work}"),
            verdict(more < 2.0 * size),
        );
    }
}

/// The queries of a collection, from the server's log, without what wraps them.
fn statements(server: &Postgres, project: &Project) -> String {
    server.run("ALTER ROLE monitor SET log_statement = 'all'");
    project.run("collectd now").exits(0);
    server.run("ALTER ROLE monitor RESET log_statement");
    let log = server.log();
    let queries = log.split("AS line FROM (\n").skip(1);
    let queries = queries.filter_map(|rest| rest.split_once(") AS result OFFSET 0"));
    queries.map(|(sql, _)| format!("{sql};\n")).collect()
}
