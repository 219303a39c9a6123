//! The `mirror` key: which routes Vercel fires too, and when.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::json;
use timewindow::Schedule;
use timewindow_config::{Checked, Node, Place, Table, Value};
use timewindow_runner::{Spec, Timetable};
use timewindow_vercel::{self as vercel, Job};

use super::path::mask;

/// Vercel's jobs, by the two parts of their [`likeness`]. `mirror = false` says that there are none.
#[derive(Default)]
pub(super) struct Mirror(HashMap<String, Vec<(Vec<String>, Job)>>);

impl Mirror {
    /// `None` if the key is absent and so is the default file: nothing is known.
    pub(super) fn read(table: &mut Table) -> Checked<Option<Self>> {
        let setting = table.get(
            "mirror",
            "The vercel.json whose firings are never sent, or false. Default: vercel.json, if it is there.",
        );
        let place = setting.place();
        let usual = place.folder().join(vercel::FILE_NAME);
        let file = match setting.optional()? {
            Some(Choice::Off) => return Ok(Some(Self::default())),
            Some(Choice::File(file)) => file,
            None if usual.symlink_metadata().is_ok() => usual,
            None => return Ok(None),
        };
        let mut mirror = Self::default();
        for job in vercel::read(&file)
            .map_err(|error| place.report_error(error))?
            .jobs
        {
            let (bare, query) = likeness(&job.path);
            mirror.0.entry(bare).or_default().push((query, job));
        }
        Ok(Some(mirror))
    }

    /// When Vercel calls `path`. Problems are reported at the route's `place`.
    pub(super) fn schedules(&self, path: &str, place: &Place) -> Checked<Vec<Schedule>> {
        let (exact, (bare, mut fixed)) = (without_variables(path), likeness(path));
        let variable = Vec::from_iter(fixed.extract_if(.., |pair| pair.contains("${")));
        let is_fixed = |pair: &&String| !variable.iter().any(|ours| name(ours) == name(pair));
        let is_alike = |query: &[String]| query.iter().filter(is_fixed).eq(&fixed);
        let jobs = self.0.get(&bare).map_or(&[][..], Vec::as_slice);
        let same = || jobs.iter().filter(|(_, job)| job.path == exact);
        if same().next().is_none()
            && let Some((_, other)) = jobs.iter().find(|(query, _)| is_alike(query))
        {
            // One of the two may be a redirect, which Vercel does not follow, or both may work.
            return Err(place.report(
                format_args!(
                    "Vercel calls `{}`, which may or may not be this route",
                    mask(&other.path)
                ),
                "spell the two alike",
            ));
        }
        same()
            .map(|(_, job)| job.schedule().map_err(|error| place.report_error(error)))
            .collect()
    }
}

/// A route's `second_chance` key: its word that Vercel's firings of it are safe to repeat.
pub(super) struct SecondChance(Checked<bool>, Place);

impl SecondChance {
    pub(super) fn read(route: &mut Table) -> Self {
        let setting = route.get(
            "second_chance",
            "Sends a daily route again after Vercel's own call, which may have been missed or have failed.",
        );
        let place = setting.place();
        Self(setting.or(false), place)
    }

    /// Makes Vercel's firings the route's own, due once Vercel's call must have come and gone.
    pub(super) fn apply(&self, spec: &mut Arc<Spec>, now: Timestamp) -> Checked<()> {
        let (Self(wanted, place), timetable) = (self, &spec.timetable);
        if !(*wanted)? || timetable.mirror().is_empty() {
            return Ok(());
        }
        if timetable.is_sub_daily() || !timetable.is_wholly_mirrored(now) {
            return Err(place.report(
                "a second chance is for a daily or slower route that Vercel fires every time",
                "remove it, or list Vercel's schedule apart from the others, with `separate = true`",
            ));
        }
        let own = Timetable::new(timetable.schedules().to_vec(), Vec::new());
        let spec = Arc::make_mut(spec);
        spec.timetable = Arc::new(own);
        spec.delay = Timetable::MIRROR_LAG.saturating_add(spec.timeout);
        Ok(())
    }
}

/// For each of a `separate` route's `schedules`, those of Vercel's that are that schedule, and do
/// not merely coincide with it.
pub(super) fn share_out(
    vercels: Vec<Schedule>,
    schedules: &[Schedule],
    place: &Place,
) -> Checked<Vec<Vec<Schedule>>> {
    let mut shares = vec![Vec::new(); schedules.len()];
    for theirs in vercels {
        let alike = schedules
            .iter()
            .zip(&mut shares)
            .filter(|(ours, _)| **ours == theirs);
        // Two spellings of the same times are two jobs to a handler.
        let closest = alike.min_by_key(|(ours, _)| ours.expression() != theirs.expression());
        let Some((_, share)) = closest else {
            return Err(place.report(
                format_args!(
                    "Vercel calls this route at `{theirs}`, which is none of its separate schedules"
                ),
                "list that schedule here too, or remove it there",
            ));
        };
        share.push(theirs);
    }
    Ok(shares)
}

/// A path and its parameters, the same for routes that differ only in letter case, in
/// percent-encoding, in a slash at either end, or in the order of the query.
fn likeness(route: &str) -> (String, Vec<String>) {
    let plain = |text| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    let (path, query) = route.split_once('?').unwrap_or((route, ""));
    let mut pairs = Vec::from_iter(query.split_terminator('&').map(plain));
    pairs.sort();
    (plain(path).trim_matches('/').to_owned(), pairs)
}

fn name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}

/// A parameter such as `key=${KEY}` is a credential that Vercel has no way to send, not another job.
fn without_variables(route: &str) -> String {
    let (path, query) = route.split_once('?').unwrap_or((route, ""));
    let fixed = Vec::from_iter(query.split('&').filter(|pair| !pair.contains("${")));
    match fixed.join("&") {
        _ if !query.contains("${") => route.to_owned(),
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

enum Choice {
    Off,
    File(PathBuf),
}

impl Value for Choice {
    fn read(node: &Node) -> Checked<Self> {
        match node.as_bool() {
            Some(false) => Ok(Self::Off),
            Some(true) => Err(node.expected("the file's name, as in \"vercel.json\", or `false`")),
            None => PathBuf::read(node).map(Self::File),
        }
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [PathBuf::schema(), { "const": false }] })
    }
}
