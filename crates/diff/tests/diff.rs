//! Comparing and tabulating, through the public interface.

use std::fmt::Write;

use proptest::prelude::*;
use serde_json::{Value, json};
use timewindow_diff::table::{self, Columns, Csv};
use timewindow_diff::{Diff, Json};

fn parse(text: &str) -> Json<'_> {
    Json::parse(text).expect("test data is JSON")
}

fn shown(old: &str, new: &str) -> Vec<String> {
    let diff = Diff::new(parse(old), parse(new));
    diff.lines().map(|line| line.to_string()).collect()
}

fn csv(data: &str) -> String {
    let (mut columns, mut out) = (Columns::default(), Vec::new());
    table::rows(parse(data)).for_each(|row| columns.add(&row).expect("few columns"));
    let mut csv = Csv::new(&mut out, &["at"], columns).expect("memory");
    table::rows(parse(data)).for_each(|row| csv.push(&["t"], row).expect("memory"));
    csv.finish().expect("memory");
    String::from_utf8(out).expect("text")
}

#[test]
fn json_differs_by_path() {
    assert_eq!(
        shown(
            r#"{"gone":1,"a":{"b c":[1,2,3]},"t":null}"#,
            r#"{"t":"x","a":{"b c":[0,1,3]},"new":{}}"#
        ),
        [
            "- .gone: 1",
            r#"~ .t: null → "x""#,
            r#"+ .a."b c"[0]: 0"#,
            r#"- .a."b c"[1]: 2"#,
            "+ .new: {}"
        ]
    );
    assert_eq!(shown("[1,2]", "[2,1]").len(), 2);
    assert_eq!(shown(r#""a""#, "1"), [r#"~ .: "a" → 1"#]);
}

#[test]
fn spelling_and_the_order_of_fields_and_rows_are_no_change() {
    for (old, new) in [
        (r#"{"a":1.0,"b":"é"}"#, r#"{"b":"\u00e9","a":1}"#),
        ("[100]", "[1e2]"),
        (
            r#"[{"n":1},{"n":1},{"n":2}]"#,
            r#"[{"n":2},{"n":1},{"n":1}]"#,
        ),
    ] {
        assert!(Diff::new(parse(old), parse(new)).is_empty(), "{old}");
    }
}

#[test]
fn a_number_that_is_the_whole_output_may_be_a_version() {
    assert!(!Diff::new(parse("3.1"), parse("3.10")).is_empty());
    assert!(Diff::new(parse("3.1"), parse("3.1")).is_empty());
}

#[test]
fn numbers_keep_every_digit() {
    for (old, new, delta) in [
        ("9007199254740992", "9007199254740993", " (+1)"),
        (
            "123456789012345678901234567890",
            "123456789012345678901234567888",
            " (-2)",
        ),
        (
            "0.1",
            "0.30000000000000000001",
            " (+0.20000000000000000001)",
        ),
        ("-0.5", "-0.55", " (-0.05)"),
        ("1e-3", "2E1", " (+19.999)"),
        ("1e999999999", "2e999999999", ""),
        ("1e-30000", "1", ""),
        (&"9".repeat(60), &"8".repeat(60), ""),
    ] {
        assert_eq!(shown(old, new), [format!("~ .: {old} → {new}{delta}")]);
    }
}

#[test]
fn rows_are_matched_by_their_key() {
    for (old, new, line) in [
        (
            r#"[{"name":"a","id":1},{"name":"b","id":2}]"#,
            r#"[{"name":"b","id":2},{"name":"c","id":1}]"#,
            r#"~ .[id=1].name: "a" → "c""#,
        ),
        (
            r#"[{"n":1,"s":"p","t":"a"},{"n":2,"s":"p","t":"b"}]"#,
            r#"[{"n":3,"s":"p","t":"b"},{"n":1,"s":"p","t":"a"}]"#,
            r#"~ .[s="p",t="b"].n: 2 → 3 (+1)"#,
        ),
        (
            r#"[{"hour":1,"n":5},{"hour":2,"n":6}]"#,
            r#"[{"hour":2,"n":6}]"#,
            r#"- .[hour=1]: {"hour":1,"n":5}"#,
        ),
        (
            r#"[{"v":"15","n":1}]"#,
            r#"[{"v":"16","n":1}]"#,
            r#"~ .[0].v: "15" → "16""#,
        ),
    ] {
        assert_eq!(shown(old, new), [line]);
    }
}

#[test]
fn a_failed_query_is_not_compared() {
    let (old, new) = (r#"{"a":[{"n":1}],"b":[{"n":1}]}"#, r#"{"a":null,"b":[]}"#);
    let diff = json!(Diff::despite_failures(parse(old), parse(new)));
    assert_eq!(
        diff["not_compared"],
        json!([{"query": "a", "reason": "failed"}])
    );
    assert_eq!(
        diff["changes"],
        json!([{"path": ".b[0]", "change": "removed", "from": {"n": 1}}])
    );
}

#[test]
fn deep_or_broken_text_is_compared_all_the_same() {
    let nested = |core: &str| format!("{}{core}{}", "[".repeat(50_000), "]".repeat(50_000));
    assert_eq!(shown(&nested("1"), &nested("2")).len(), 1);
    assert_eq!(
        shown(r#"{"\ud800":"\ud800"}"#, r#"{"\ud800":"\ud801"}"#).len(),
        1
    );
}

/// The old text with the hunks applied.
fn patched(old: &str, new: &str) -> String {
    let [before, after] = [old, new].map(|text| Value::from(text).to_string());
    let Diff::Text { hunks } = Diff::new(parse(&before), parse(&after)) else {
        panic!("strings differ by line");
    };
    let (mut rest, mut number, mut text) = (old.split_inclusive('\n'), 1, String::new());
    for hunk in hunks {
        text.extend(rest.by_ref().take(hunk.from_line - number));
        number = hunk.from_line;
        for (sign, line) in hunk.lines.iter().map(|line| line.split_at(1)) {
            if sign != "+" {
                assert_eq!(rest.next(), Some(line));
                number += 1;
            }
            text.extend((sign != "-").then_some(line));
        }
    }
    text + &String::from_iter(rest)
}

#[test]
fn large_texts_that_are_hard_to_align_still_get_a_true_diff() {
    let text = |step: u64| {
        (0..100_000_u64).fold(String::new(), |mut text, at| {
            _ = writeln!(text, "{}", at * at % step % 500);
            text
        })
    };
    assert!(patched(&text(99_991), &text(99_989)) == text(99_989));
}

fn texts() -> impl Strategy<Value = String> {
    let pieces = proptest::sample::select(&["a\n", "a\n", "b\n", "a\r\n", "a"][..]);
    proptest::collection::vec(pieces, 0..40).prop_map(String::from_iter)
}

proptest! {
    #[test]
    fn hunks_turn_the_old_text_into_the_new(old in texts(), new in texts()) {
        prop_assert_eq!(patched(&old, &new), new);
    }
}

#[test]
fn any_data_has_rows_and_each_column_has_one_place() {
    for (data, table) in [
        (
            r#"[{"a":1.10},{"b":{"c":1},"a":null}]"#,
            "at,a,b\nt,1.10,\nt,,\"{\"\"c\"\":1}\"\n",
        ),
        (
            r#"{"at":123456789012345678901234567890}"#,
            "at_,at\nt,123456789012345678901234567890\n",
        ),
        (r#""a,b\r\nc\n""#, "at,value\nt,\"a,b\"\nt,c\n"),
        ("[7]", "at,value\nt,7\n"),
        ("null", "at\n"),
    ] {
        assert_eq!(csv(data), table);
    }
}

#[test]
fn no_cell_is_a_formula_and_numbers_stay_numbers() {
    for (value, cell) in [
        (json!("=1+1"), "'=1+1"),
        (json!("+1"), "'+1"),
        (json!("@A1"), "'@A1"),
        (json!("-1+1"), "'-1+1"),
        (json!(" =1"), "' =1"),
        (json!("＝1"), "'＝1"),
        (json!("\t=1"), "'\t'=1"),
        (json!("\r=1"), "'\\r=1"),
        (json!("a;=1"), "a;'=1"),
        (json!("a\n=1"), "\"a\n'=1\""),
        (json!("\u{1b}[2J"), "\\u{1b}[2J"),
        (json!("a=b; c-d"), "a=b; c-d"),
        (json!(-1.5), "-1.5"),
        (json!("-7"), "-7"),
    ] {
        assert_eq!(
            csv(&json!([{"=a": value}]).to_string()),
            format!("at,'=a\nt,{cell}\n")
        );
    }
}

#[test]
fn a_table_has_as_many_columns_as_a_spreadsheet() {
    let fits = |count: usize| {
        let row = Value::from_iter((0..count).map(|name| (name.to_string(), 0))).to_string();
        table::lines(parse(&row)).is_ok()
    };
    assert_eq!([16_384, 16_385].map(fits), [true, false]);
}
