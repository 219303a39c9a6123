//! Reports on two readings of a server.
#![cfg(feature = "postgres")]

use std::time::Duration;

use serde_json::{Value, json};
use timewindow_diff::Json;
use timewindow_diff::postgres::{Report, narrow};

/// Of readings ten seconds apart.
fn report(old: Value, new: Value) -> Value {
    let texts = [old, new].map(|mut data| {
        if data["left_out"].is_null() {
            data["left_out"] = json!([]);
        }
        data.to_string()
    });
    let [old, new] = texts
        .each_ref()
        .map(|text| Json::parse(text).expect("JSON"));
    json!(Report::new(old, new, Duration::from_secs(10)))
}

fn index(name: &str) -> Value {
    json!({"schemaname": "public", "relname": "t", "indexrelname": name})
}

fn within(database: &str, mut row: Value) -> Value {
    row["database"] = database.into();
    row
}

fn statement(id: &str, calls: u32, time: u32) -> Value {
    json!({"queryid": id, "calls": calls, "total_exec_time": time})
}

/// Such as `removed a`.
fn objects(report: &Value) -> Vec<String> {
    let events = report["objects"].as_array().into_iter().flatten();
    let events = events.filter(|event| event["query"] == "indexes");
    let describe = |it: &Value| format!("{} {}", it["change"], it["key"]["indexrelname"]);
    events
        .map(|event| describe(event).replace('"', ""))
        .collect()
}

#[test]
fn an_object_is_new_or_dropped_only_if_the_other_reading_would_have_had_it() {
    let whole = json!({"indexes": [index("a"), index("b")]});
    let fewer = json!({"indexes": [index("a")]});
    assert_eq!(
        objects(&report(whole.clone(), fewer.clone())),
        ["removed b"]
    );
    assert_eq!(objects(&report(fewer, whole.clone())), ["added b"]);
    let cut = |rows: u32| json!({"indexes": [index("a")], "left_out": [{"query": "indexes", "rows": rows}]});
    assert_eq!(objects(&report(whole.clone(), cut(0))), ["removed b"]);

    for (other, reason) in [
        (cut(1), "partial"),
        (json!({"indexes": null}), "failed"),
        (json!({}), "absent"),
    ] {
        for report in [
            report(whole.clone(), other.clone()),
            report(other, whole.clone()),
        ] {
            assert_eq!(report["objects"], json!([]));
            assert_eq!(
                report["not_compared"],
                json!([{"query": "indexes", "reason": reason}])
            );
        }
    }
    let only_cut = json!({"indexes": [index("c")], "left_out": [{"query": "indexes", "rows": 1}]});
    assert_eq!(objects(&report(whole, only_cut)), ["added c"]);
}

#[test]
fn a_database_that_was_not_read_has_lost_nothing() {
    let extensions =
        |names: &[&str]| Value::from_iter(names.iter().map(|it| json!({"database": it})));
    let both = json!({
        "indexes": [within("x", index("a")), within("y", index("b"))],
        "extensions": extensions(&["x", "y"]),
    });
    let without_b = |read: &[&str], left_out: Value| {
        let new = json!({"indexes": [within("x", index("a"))], "extensions": extensions(read), "left_out": left_out});
        objects(&report(both.clone(), new))
    };
    let failed = |database| json!([{"query": "indexes", "database": database, "error": "no"}]);
    assert_eq!(without_b(&["x", "y"], json!([])), ["removed b"]);
    assert_eq!(without_b(&["x", "y"], failed("x")), ["removed b"]);
    assert_eq!(without_b(&["x", "y"], failed("y")), [""; 0]);
    assert_eq!(without_b(&["x"], json!([])), [""; 0]);

    let one = json!({"server": [{"database": "x"}], "indexes": [index("a"), index("c")]});
    assert_eq!(objects(&report(one, both)), ["removed c"]);
}

#[test]
fn a_closed_database_matters_only_if_one_reading_had_it() {
    let data = |rows: Value, not_applicable: Value| json!({"own": rows, "query_keys": [{"query": "own", "key": ["database"]}], "not_applicable": not_applicable});
    let open = data(json!([{"database": "x"}]), json!([]));
    let closed = data(json!([]), json!([{"query": null, "database": "x"}]));
    let once = report(open, closed.clone());
    assert_eq!(once["changes"], json!([]));
    assert_eq!(once["not_compared"][0]["reason"], "partial");
    assert_eq!(report(closed.clone(), closed)["not_compared"], json!([]));
}

#[test]
fn a_reset_is_never_a_negative_rate() {
    let commits = |old: (u64, &str), new: (u64, &str)| {
        let [old, new] = [old, new].map(|(count, reset)| {
            json!({"databases": [{"datname": "x", "xact_commit": count, "stats_reset": reset}]})
        });
        let row = report(old, new)["rates"][0].take();
        json!([row["counters"]["xact_commit"]["per_second"], row["reset"]])
    };
    assert_eq!(
        commits((u64::MAX - 50, "t"), (u64::MAX, "t")),
        json!([5.0, false])
    );
    assert_eq!(commits((100, "t"), (30, "t")), json!([3.0, true]));
    assert_eq!(commits((100, "t"), (30, "u")), json!([3.0, true]));
    assert_eq!(commits((100, "t"), (150, "u")), json!([5.0, true]));

    let [old, new] = [100, 90].map(|at| json!({"server": [{"wal_position_bytes": at}]}));
    assert_eq!(report(old, new)["rates"], json!([]));

    let [old, new] = [(100, "t"), (150, "u")].map(
        |(count, reset)| json!({"archiver": [{"archived_count": count, "stats_reset": reset}]}),
    );
    let report = report(old, new);
    assert_eq!(
        report["rates"][0]["counters"]["archived_count"]["delta"],
        150
    );
    assert_eq!(report["resets"], json!(["archiver"]));
}

#[test]
fn statements_rank_by_the_time_that_they_gained() {
    let ranked = |left_out: Value| {
        let old = [
            statement("big", 9, 9000),
            statement("slower", 10, 90),
            statement("idle", 1, 200),
        ];
        let new = [
            statement("big", 10, 9050),
            statement("slower", 12, 690),
            statement("idle", 1, 200),
            statement("new", 1, 400),
        ];
        let report = report(
            json!({"statements": old, "left_out": left_out}),
            json!({"statements": new}),
        );
        let rows = report["statements"].as_array().into_iter().flatten();
        Value::from_iter(rows.map(|it| {
            json!([
                it["key"]["queryid"],
                it["time_ms"],
                it["mean_before_ms"],
                it["at_least"]
            ])
        }))
    };
    assert_eq!(
        ranked(json!([])),
        json!([
            ["slower", 600.0, 9.0, false],
            ["new", 400.0, null, false],
            ["big", 50.0, 1000.0, false]
        ])
    );
    let cut = ranked(json!([{"query": "statements", "rows": 5}]));
    assert_eq!(cut[1], json!(["new", 300.0, null, true]));
}

#[test]
fn growth_ranks_by_bytes_and_a_locked_table_has_none() {
    let sizes = |sizes: Value| {
        let rows = sizes.as_object().into_iter().flatten();
        json!({"table_sizes": Value::from_iter(rows.map(|(name, size)| json!({"relname": name, "table_bytes": size})))})
    };
    let report = report(
        sizes(json!({"shrunk": 9, "grown": 5, "locked": null, "same": 1})),
        sizes(json!({"shrunk": 1, "grown": 6, "locked": 99, "same": 1, "new": 4})),
    );
    let rows = report["growth"].as_array().into_iter().flatten();
    let rows = Value::from_iter(rows.map(|it| json!([it["key"]["relname"], it["delta"]])));
    assert_eq!(rows, json!([["new", 4], ["grown", 1], ["shrunk", -8]]));
}

#[test]
fn an_own_query_goes_by_its_key_even_under_a_built_in_name() {
    let data = |name: &str| json!({"locks": [{"name": name, "n": 1}, {"name": "z", "n": 2}], "query_keys": [{"query": "locks", "key": ["n"]}]});
    assert_eq!(
        report(data("a"), data("b"))["changes"][0]["path"],
        ".locks[n=1].name"
    );
}

#[test]
fn narrowing_keeps_the_notes_on_that_query_and_no_other() {
    let data =
        r#"{"a":[{"n":1.10}],"b":[],"left_out":[{"query":"a","rows":1},{"query":"b","rows":2}]}"#;
    let narrow = |query| narrow(Json::parse(data).expect("JSON"), &[query]);
    assert_eq!(
        narrow("a").as_deref(),
        Some(r#"{"a":[{"n":1.10}],"left_out":[{"query":"a","rows":1}]}"#)
    );
    assert_eq!(narrow("c"), None);
}

fn table(id: u32, name: &str, inserts: u32) -> Value {
    json!({"relid": id, "schemaname": "public", "relname": name, "n_tup_ins": inserts})
}

/// Such as `removed tables a`.
fn news(report: &Value) -> Vec<String> {
    let events = report["objects"].as_array().into_iter().flatten();
    let describe =
        |it: &Value| format!("{} {} {}", it["change"], it["query"], it["key"]["relname"]);
    events.map(|it| describe(it).replace('"', "")).collect()
}

#[test]
fn a_renamed_table_or_index_is_the_same_one() {
    let data = |name: &str, index: &str, inserts: u32, started: &str| {
        json!({
            "server": [{"started_at": started}],
            "tables": [table(1, name, inserts)],
            "table_sizes": [{"schemaname": "public", "relname": name, "table_bytes": 9}],
            "indexes": [{"indexrelid": 2, "schemaname": "public", "relname": name, "indexrelname": index}],
        })
    };
    let found = report(data("a", "i", 100, "t"), data("b", "i", 110, "u"));
    assert_eq!(news(&found), ["changed tables b"]);
    assert_eq!(found["objects"][0]["from"], "a");
    assert_eq!(found["growth"], json!([]));
    assert_eq!(found["rates"][0]["counters"]["n_tup_ins"]["delta"], 10);
    let found = report(data("a", "i", 100, "t"), data("a", "j", 100, "t"));
    assert_eq!(news(&found), ["changed indexes a"]);

    let old = json!({"tables": [table(2, "next", 5), table(1, "live", 100)]});
    let found = report(old, json!({"tables": [table(2, "live", 5)]}));
    assert_eq!(news(&found), ["removed tables live", "changed tables live"]);
    assert_eq!(found["resets"], json!([]));
}

#[test]
fn a_renamed_database_or_role_is_the_same_one() {
    let data = |database: &str, role: &str, calls: u32, indexes: &[&str]| {
        json!({
            "databases": [{"datid": 1, "datname": database}],
            "roles": [{"oid": 1, "role": role}, {"oid": 2, "role": "m", "member_of": [role, "n"]}],
            "role_settings": [{"database": database, "role": role, "name": "work_mem"}],
            "database_sizes": [{"database": database, "bytes": 9}],
            "schemas": [{"database": database, "owner": role, "grants": [format!("m=U/{role}")]}],
            "statements": [{"database": database, "role": role, "calls": calls, "total_exec_time": calls}],
            "indexes": Value::from_iter(indexes.iter().map(|it| within(database, index(it)))),
        })
    };
    let found = report(
        data("x", "r", 100, &["a", "b"]),
        data("y", "s", 110, &["a"]),
    );
    let events = found["objects"].as_array().unwrap();
    let events = Vec::from_iter(events.iter().map(|it| json!([it["from"], it["to"]])));
    assert_eq!(json!(events), json!([["x", "y"], ["r", "s"], [null, null]]));
    assert_eq!(objects(&found), ["removed b"]);
    assert_eq!(found["statements"][0]["calls"], 10);
    for list in ["settings", "growth", "not_compared"] {
        assert_eq!(found[list], json!([]), "{list}");
    }

    let database = |id: u32, name: &str| json!({"datid": id, "datname": name});
    let found = report(
        json!({"databases": [database(2, "next"), database(1, "live")]}),
        json!({"databases": [database(2, "live")]}),
    );
    let changes = [0, 1].map(|place| &found["objects"][place]["change"]);
    assert_eq!(changes, ["removed", "changed"]);
}

#[test]
fn a_rare_event_shows_as_a_count_and_time_and_bytes_have_units() {
    let [old, new] = [0, 1].map(|n| {
        let row = json!({"datname": "x", "xact_commit": n * 7200, "temp_bytes": n << 20, "deadlocks": n, "active_time": n * 4000});
        json!({"databases": [row], "left_out": []}).to_string()
    });
    let [old, new] = [&old, &new].map(|text| Json::parse(text).unwrap());
    let report = Report::new(old, new, Duration::from_hours(1)).unwrap();
    assert_eq!(
        report.lines().last().unwrap().to_string().trim(),
        "xact_commit +7200 (2.00/s), temp_bytes +1.0 MiB, deadlocks +1, active_time +4.00s"
    );
}

#[test]
fn a_partitioned_table_is_not_new_because_the_first_set_lacked_it() {
    let mut parent = table(1, "events", 0);
    parent["heap_blks_read"] = Value::Null;
    let new = json!({"tables": [parent], "not_applicable": []});
    for (old, added) in [
        (json!({"tables": []}), 0),
        (json!({"tables": [], "not_applicable": []}), 1),
    ] {
        assert_eq!(news(&report(old, new.clone())).len(), added);
    }
}

#[test]
fn a_restored_table_is_not_renamed_and_counts_from_zero() {
    let data = |started: &str, a, b, inserts| json!({"server": [{"started_at": started}], "tables": [table(a, "a", inserts), table(b, "b", 0)]});
    let found = report(data("t", 1, 2, 100), data("u", 2, 1, 150));
    assert_eq!(found["objects"], json!([]));
    assert_eq!(found["rates"][0]["counters"]["n_tup_ins"]["delta"], 150);
}

#[test]
fn a_table_stands_for_its_parts_and_a_temporary_one_is_no_news() {
    let temporary = json!({"schemaname": "pg_temp_3", "relname": "scratch"});
    let sequence = |name: &str, table: Value| json!({"schemaname": "public", "relname": name, "table_name": table});
    let found = report(
        json!({
            "tables": [table(1, "t", 0)],
            "indexes": [index("a")],
            "replication": [],
            "sequences": [sequence("t_id_seq", json!("t")), sequence("free", Value::Null)],
        }),
        json!({"tables": [temporary], "indexes": [], "sequences": [], "replication": [{"application_name": "pg_basebackup"}]}),
    );
    assert_eq!(news(&found), ["removed tables t", "removed sequences free"]);
}

#[test]
fn a_database_that_came_or_went_hides_nothing() {
    let data = |existing: &[&str], read: &[&str]| {
        let rows =
            |key: &str, names: &[&str]| Value::from_iter(names.iter().map(|it| json!({key: it})));
        json!({"databases": rows("datname", existing), "extensions": rows("database", read)})
    };
    let both = || data(&["x", "y"], &["x", "y"]);
    let omitted = |new| report(both(), new)["not_compared"].take();
    assert_eq!(omitted(data(&["x", "z"], &["x", "z"])), json!([]));
    assert_eq!(omitted(data(&["x", "y"], &["x"]))[0]["reason"], "partial");
}

#[test]
fn a_new_subscription_has_not_received_all_of_the_wal() {
    let [old, new] = [json!([]), json!([{"subid": 1, "received_bytes": 1 << 30}])]
        .map(|rows| json!({"subscription_progress": rows}));
    assert_eq!(report(old, new)["rates"], json!([]));
}

#[test]
fn counters_that_start_for_the_first_time_were_not_reset() {
    let [old, new] = [(0, Value::Null), (5, json!("t"))].map(
        |(n, at)| json!({"databases": [{"datname": "x", "xact_commit": n, "stats_reset": at}]}),
    );
    assert_eq!(report(old, new)["resets"], json!([]));
}
