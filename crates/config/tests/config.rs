//! The config reader, through a small made-up tool.

use std::time::Duration;

use serde_json::json;
use timewindow_config::{self as config, Checked, Map, Problems, Table, Template};

#[derive(Debug, PartialEq)]
struct Tool {
    timeout: Option<Duration>,
    loud: bool,
    jobs: Vec<(String, String)>,
}

fn read(table: &mut Table) -> Checked<Tool> {
    let timeout = table.get("timeout", "How long.").positive();
    let loud = table.choice(
        "mode",
        "How loud.",
        &[("very-loud", true), ("quiet", false)],
    );
    let url = table.get::<Template>("url", "Where.");
    let jobs = table.entries("jobs", "The jobs.", Some("about"), |name, job| {
        let about = job.get("about", "What it does.");
        let headers = job.get::<Map<Template>>("headers", "Extra headers.");
        headers.optional()?;
        Ok((name.to_owned(), about.required("add `about`")?))
    });
    url.optional()?;
    Ok(Tool {
        timeout: timeout.optional()?,
        loud: loud.or(false)?,
        jobs: jobs?,
    })
}

fn parse(text: &str) -> Result<Tool, Problems> {
    config::parse("tool.toml".as_ref(), text, read).map(|loaded| loaded.config)
}

#[test]
fn untidy_spellings_give_the_clean_result_in_the_files_order() {
    let tool = parse(
        "timeout\t= ' 90s '\r\nmode = 'Very_Loud'\r\n[jobs]\r\nz = ' last '\r\na = { about = 'first' }",
    );
    let jobs = [("z", "last"), ("a", "first")]
        .map(|(name, about)| (name.into(), about.into()))
        .into();
    assert_eq!(
        tool.unwrap(),
        Tool {
            timeout: Some(Duration::from_secs(90)),
            loud: true,
            jobs
        }
    );
}

#[test]
fn every_problem_is_listed_with_its_line_value_and_remedy() {
    let text = "timeout = '0'\nmode = 'quite'\ntimout = 1\n[jobs.a]\nabout = 5\ntimeout = '1s'\n[jobs.b]\n";
    let problems = parse(text).unwrap_err();
    let listed = problems.as_slice().iter();
    let listed = listed.map(|it| {
        (
            it.line.unwrap(),
            it.value.as_deref().unwrap(),
            it.remedy.as_deref().unwrap(),
        )
    });
    assert_eq!(
        Vec::from_iter(listed),
        [
            (1, "'0'", "write a duration such as \"30s\""),
            (2, "'quite'", "did you mean `quiet`?"),
            (3, "timout", "did you mean `timeout`?"),
            (5, "5", "write text in quotes"),
            (
                6,
                "timeout",
                "it applies to the whole file, so move it above the first [heading]"
            ),
            (7, "b", "add `about`"),
        ]
    );
}

#[test]
fn a_value_is_never_taken_for_the_remedy() {
    let problem = |value| {
        let problems = parse(&format!("timeout = '{value}'")).unwrap_err();
        problems.as_slice()[0].clone()
    };
    let remedy = problem("soon").remedy;
    assert!(remedy.is_some());
    for value in ["soon; or later", "`; soon", "a`; `b; c"] {
        let problem = problem(value);
        assert!(problem.message.contains(value), "{problem}");
        assert_eq!(problem.remedy, remedy);
    }
}

#[test]
fn an_unusable_value_never_reads_as_an_omitted_one() {
    assert_eq!(parse("").unwrap().timeout, None);
    for value in ["570000", "'570000'", "''", "true", "['5s']", "'-5s'"] {
        assert!(parse(&format!("timeout = {value}")).is_err(), "{value}");
    }
}

#[test]
fn no_problem_quotes_what_may_be_a_secret() {
    for text in [
        "url = 'https://h/hunter2${'",
        "url = \"https://h/hunter2",
        "url = https://h/?k=hunter2",
        "url: https://h/hunter2?a=b",
        "hunter2 = 1",
        "hunter2==",
        "mode = 'wJalrXUtnFEMI/hunter2/bPxRfiCY3X4MPLE'",
        "[jobs]\nCRON_SECRET = 'hunter2'",
        "'Authorization: Bearer hunter2' = 1",
        "[https://me:hunter2@h]",
        "timeout = 'https://me:hunter2@h'",
        "timeout = 'Bearer hunter2'",
        "timeout = 'sk_hunter2hunter2'",
        "mode = 'https://h/?token=hunter2'",
        "mode = 'API_TOKEN=hunter2'",
        "mode = 'X-Api-Key: hunter2'",
        "[jobs]\n'/cron?secret=hunter2' = 5",
        "ulr = 'https://h/hunter2'",
        "timeout = { key = 'hunter2' }",
        "[jobs]\na = { headers = { key = 'hunter2' }, about = 5 }",
        "[jobs]\na = { about = 'x', headers = 'key: hunter2' }",
        "[jobs]\na = { about = 'x', headers = { key = ['hunter2'] } }",
    ] {
        let shown = format!("{:?}", parse(text).unwrap_err());
        assert!(
            shown.contains("line: Some") && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[test]
fn the_limits_admit_their_edge_and_refuse_one_more() {
    let jobs = |count| {
        (0..count).fold("[jobs]\n".to_owned(), |text, job| {
            text + &format!("j{job}='x'\n")
        })
    };
    assert_eq!(parse(&jobs(100_000)).unwrap().jobs.len(), 100_000);
    assert!(
        parse(&jobs(100_001))
            .unwrap_err()
            .to_string()
            .contains("over the limit of 100000")
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(16 << 20).unwrap();
    assert!(config::read_text(file.path()).is_ok());
    file.as_file().set_len((16 << 20) + 1).unwrap();
    assert!(
        config::read_text(file.path())
            .unwrap_err()
            .to_string()
            .contains("16 MiB")
    );
}

#[test]
fn the_schema_lists_the_keys_that_are_read() {
    let schema = config::schema("tool", read);
    let keys: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["timeout", "mode", "url", "jobs"]);
    assert_eq!(
        schema["properties"]["mode"],
        json!({ "description": "How loud.", "enum": ["very-loud", "quiet"] })
    );
    let job = &schema["properties"]["jobs"]["additionalProperties"]["anyOf"];
    assert_eq!(
        (&job[0]["type"], &job[1]["additionalProperties"]),
        (&json!("string"), &json!(false))
    );
}

#[test]
fn a_value_that_strays_among_the_entries_is_never_quoted() {
    let problems = parse("[jobs]\na = 'x'\nurl = 'https://hc.example/hunter2'").unwrap_err();
    assert_eq!(
        problems.to_string(),
        "tool.toml:3: unknown key `url`; it applies to the whole file, so move it above the first [heading]"
    );
    assert!(parse("[jobs.url]\nabout = 'a table may have any name'").is_ok());

    let tables = |table: &mut Table| table.entries("jobs", "", None, |_, _| Ok(()));
    for text in ["jobs = 'x://:hunter2@db'", "jobs.a = 'x://:hunter2@db'"] {
        let problems = config::parse("tool.toml".as_ref(), text, tables).unwrap_err();
        let listed = serde_json::to_string(&problems).unwrap();
        assert!(listed.contains("a table") && !listed.contains("hunter2"));
    }
}

#[test]
fn a_space_that_toml_refuses_is_named_since_it_cannot_be_seen() {
    let remedy = |text| parse(text).unwrap_err().to_string();
    assert!(remedy("timeout =\u{a0}'5s'").contains("U+00A0"));
    assert!(!remedy("timeout\t= 5s\r\n").contains("U+"));
}

#[test]
fn a_hundred_problems_are_listed_in_order_and_the_rest_are_counted() {
    let problems = |unknown: usize| {
        let keys = String::from_iter((0..unknown).map(|key| format!("k{key} = 1\n")));
        parse(&(keys + "timeout = 5")).unwrap_err()
    };
    let lines = |problems: &Problems| Vec::from_iter(problems.as_slice().iter().map(|it| it.line));
    let hundred = Vec::from_iter((1..=100).map(Some));
    assert_eq!(lines(&problems(99)), hundred);
    for (unknown, more) in [(100, " 1 "), (5000, " 4901 ")] {
        let problems = problems(unknown);
        assert_eq!(lines(&problems), [&hundred[..], &[None]].concat());
        assert!(problems.as_slice()[100].message.contains(more));
    }
}

#[test]
fn a_file_that_would_take_too_much_memory_is_refused_unparsed() {
    let problems = parse(&"[".repeat(1_000_001)).unwrap_err();
    assert!(matches!(problems.as_slice(), [only] if only.line.is_none()));
}

#[test]
fn a_huge_value_gives_a_short_problem() {
    let problems = parse(&format!("mode = '{}'", "xy ".repeat(100_000))).unwrap_err();
    assert!(format!("{problems:?}").len() < 5000);
}
