//! The duration grammar, both ways.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::DurationError as Error;
use timewindow::duration::{approximate, format, parse};

use crate::support::*;

#[test]
fn every_usual_spelling_parses() {
    let cases = [
        (Duration::ZERO, &["0", "0.0", "0s"][..]),
        (Duration::from_millis(500), &["500ms", "0.5s", "500 MS"]),
        (
            mins(5),
            &[
                "5m",
                "5 MIN",
                " 5 min\r\n",
                "300s",
                "PT5M",
                "pt5m",
                "5 Minutes",
                "+5m",
            ],
        ),
        (
            mins(90),
            &["1h30m", "1h 30m", "1.5h", "1 hour, 30 minutes", "01:30:00"],
        ),
        (hours(36), &["1.5d", "1.5 days", "1d12h", "P1DT12H"]),
        (days(14), &["14 days", "14D", "2w", "1w7d", "P2W"]),
        (hours(84), &["0.5w"]),
    ];
    for (expected, spellings) in cases {
        for spelling in spellings {
            assert_eq!(parse(spelling), Ok(expected), "{spelling}");
        }
    }
}

#[test]
fn an_unusable_value_is_an_error_that_names_the_cause() {
    let refused = |error: fn(String) -> Error, texts: &[&str]| {
        for text in texts {
            assert_eq!(parse(text), Err(error((*text).to_owned())));
        }
    };
    refused(Error::MissingUnit, &["570000", "1.5", "10", "0.01"]);
    refused(Error::Negative, &["-5m", "-5", "5m ago", "-PT5M"]);
    refused(Error::CalendarUnit, &["1mo", "2 months", "1y", "P1M"]);
    refused(
        Error::CapitalM,
        &["6M", "6 M", "+6M", "1.5M", "1M30s", "1H30M", "1h, 30 M"],
    );
    let remedy = parse("6M").unwrap_err().to_string();
    assert!(remedy.contains("`6m`") && remedy.contains("`180d`"));
    assert!("@every 6M".parse::<timewindow::Schedule>().is_err());
    refused(Error::Comma, &["1,000s", "1,5h"]);
    refused(
        Error::Malformed,
        &[
            "soon", "m", "d", ".", "5x", "30m1h", "5m5", "1e3", "inf", "1h d",
        ],
    );
    assert_eq!(parse(" "), Err(Error::Empty));
    assert!(
        parse("90")
            .unwrap_err()
            .to_string()
            .starts_with("`90` has no unit; write `90s`")
    );
}

#[test]
fn a_century_is_the_most() {
    assert_eq!(parse("36525d"), Ok(days(36_525)));
    assert_eq!(
        parse("36525d1ns").unwrap_err().to_string(),
        "`36525d1ns` is too long; the most is 36525d"
    );
}

#[test]
fn formatting_is_short_and_exact() {
    for text in [
        "0s",
        "0.000001ms",
        "1.5ms",
        "250ms",
        "1s",
        "90s",
        "545.001s",
        "60.5s",
        "10m",
        "3599s",
        "1h",
        "1h0.5s",
        "1h1s",
        "1h30m",
        "47h59m59s",
        "2d",
        "3d1h1m1.25s",
    ] {
        assert_eq!(format(parse(text).unwrap()), text);
    }
}

#[test]
fn approximate_cuts_what_a_reader_would_skip() {
    let cases = [
        ("0s", "0s"),
        ("0.123456ms", "0.123ms"),
        ("12.9ms", "12ms"),
        ("999.9ms", "999ms"),
        ("1.099s", "1s"),
        ("9.99s", "9.9s"),
        ("10.9s", "10s"),
        ("599.9s", "599s"),
        ("659s", "10m"),
        ("47h59m59s", "47h59m"),
        ("2d1h59m", "2d1h"),
    ];
    for (exact, shown) in cases {
        assert_eq!(approximate(parse(exact).unwrap()), shown);
    }
}

proptest! {
    #[test]
    fn what_is_formatted_parses_back(duration in durations()) {
        for duration in [duration, secs(duration.as_secs())] {
            prop_assert_eq!(parse(&format(duration)), Ok(duration));
        }
    }
}
