//! A tick's report as JSON.

use jiff::Timestamp;
use serde::Serialize;

use super::Report;
use crate::plan::{Exited, Reason, Status, Tally, Verdict};

impl Report<'_> {
    pub(super) fn document(&self) -> impl Serialize {
        let ruling = self.facts.ruling();
        let sections = self
            .sections
            .iter()
            .map(|(section, outcome, _)| SectionDocument {
                name: &section.name,
                status: self.status(outcome),
                reason: self.reason(outcome),
                due: outcome.due.as_ref().map(ToString::to_string),
                duration_ms: outcome
                    .took()
                    .filter(|_| !self.dry_run)
                    .map(|took| took.as_millis()),
                exit_code: match outcome.reason {
                    Reason::Exited {
                        how: Exited::Code(code),
                        ..
                    } if !self.dry_run => Some(code),
                    _ => None,
                },
                unpublished: outcome.unpublished,
                stalled: outcome.stalled,
            });
        Document {
            name: &self.config.common.name,
            verdict: ruling.verdict,
            reason: Some(ruling.why).filter(|why| !why.is_empty()),
            errors: &self.errors,
            dry_run: self.dry_run,
            started_at: self.began,
            duration_ms: self.took.as_millis(),
            dropped_bytes: self.dropped_bytes,
            counts: self.counts(),
            sections: sections.collect(),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    name: &'a str,
    verdict: Verdict,
    reason: Option<&'static str>,
    errors: &'a [String],
    dry_run: bool,
    started_at: Timestamp,
    duration_ms: u128,
    dropped_bytes: usize,
    counts: Tally,
    sections: Vec<SectionDocument<'a>>,
}

#[derive(Serialize)]
struct SectionDocument<'a> {
    name: &'a str,
    status: Status,
    reason: String,
    due: Option<String>,
    duration_ms: Option<u128>,
    exit_code: Option<i32>,
    unpublished: bool,
    stalled: bool,
}
