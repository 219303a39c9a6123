//! The values that jobs publish.

use super::super::Stamp;
use super::*;

#[test]
fn a_time_is_read_from_each_form_that_jobs_write() {
    for value in [
        r#"{"fetchedAt":1780272000000,"recordCount":3}"#,
        r#"{"data":[{"fetchedAt":1}],"_seed":{"fetchedAt":1780272000000}}"#,
        r#"{"fetchedAt":1,"_seed":{"fetchedAt":1780272000000}}"#,
        r#"{"fetchedAt":1780272000000,"_seed":{"state":"OK"}}"#,
        r#"{"fetchedAt":1780272000000,"_seed":[1,2]}"#,
        r#"{"fetchedAt":1780272000000.4}"#,
        r#"{"fetchedAt":1.780272e12}"#,
        r#"{"fetchedAt":"1780272000000"}"#,
        r#"{"fetchedAt":"2026-06-01T00:00:00.000Z"}"#,
        r#""{\"fetchedAt\":1780272000000}""#,
        "\u{feff} {\"fetchedAt\": 1780272000000}\r\n",
        "1780272000000",
        "1780272000\n",
        r#""1780272000000""#,
        "2026-06-01T02:00:00+02:00",
        r#""2026-06-01T00:00:00Z""#,
    ] {
        assert_eq!(Stamp::parse(value.as_bytes()), Stamp::At(at(0)), "{value}");
    }
    assert_eq!(
        Stamp::parse(b"{\"name\":\"caf\xe9\",\"fetchedAt\":1780272000000}").time(),
        Some(at(0))
    );
}

#[test]
fn anything_else_holds_no_time() {
    let nested = "[".repeat(100_000);
    for value in [
        "",
        "OK",
        "null",
        "true",
        "1",
        "{}",
        "[1780272000000, null]",
        r#"{"fetchedAt":null}"#,
        r#"{"fetchedAt":"soon"}"#,
        r#"{"fetchedAt":"NaN"}"#,
        r#"{"fetchedAt":1e400}"#,
        r#"{"fetchedAt":99999999999999999999}"#,
        r#"{"data":{"fetchedAt":1780272000000}}"#,
        r#"{"fetchedAt":1780272000000"#,
        "2026-06-01 00:00",
        &format!("{{\"data\":{nested}"),
    ] {
        assert_eq!(Stamp::parse(value.as_bytes()), Stamp::Untimed, "{value}");
    }
}

#[test]
fn a_time_near_either_end_of_a_huge_value_is_read_wherever_the_cuts_fall() {
    let data = format!(
        "[{}0]",
        r#"{"fetchedAt":5,"_seed":{"fetchedAt":5},"é":"\"\n"},"#.repeat(9)
    );
    let (time, old) = (r#""fetchedAt":1780272000000"#, r#""fetchedAt":7"#);
    for (fields, expected) in [
        (format!(r#"{time},"data":{data}"#), Some(at(0))),
        (format!(r#""data":{data},{time},"count":9"#), Some(at(0))),
        (
            format!(r#""_seed":{{{time}}},"data":{data},{old}"#),
            Some(at(0)),
        ),
        (
            format!(r#"{old},"data":{data},"_seed":{{{time}}}"#),
            Some(at(0)),
        ),
        (format!(r#""data":{data},"last":{{{time}}}"#), None),
    ] {
        let plain = format!("{{{fields}}}");
        for value in [serde_json::to_string(&plain).unwrap(), plain] {
            for cut in 60..160 {
                let value = value.as_bytes();
                let stamp = Stamp::parse_ends(&value[..cut], &value[value.len() - cut..]);
                assert_eq!(stamp.time(), expected, "{cut} bytes of {fields}");
            }
        }
    }
}
