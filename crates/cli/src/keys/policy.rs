//! The keys that say what becomes of a job's late and failed firings. A file and each job take them.

use std::num::NonZero;
use std::time::Duration;

use timewindow::{Backoff, Jitter};
use timewindow_config::{Checked, Place, Table};
use timewindow_runner::{Cap, CatchUp, Spec};

/// `attempts`, `backoff`, `catch_up`, `cap` and `jitter`, as one table has them.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// How many runs that may have done work one slot gets.
    pub attempts: Option<NonZero<u32>>,
    /// The least wait before the second.
    pub backoff: Option<Duration>,
    /// For a sub-daily job, and for any other.
    pub catch_up: Option<(CatchUp, CatchUp)>,
    /// How old a firing may be, and where that is written.
    pub cap: Option<(Duration, Place)>,
    /// The bound on how long after its slot a firing becomes due.
    pub jitter: Option<Duration>,
}

impl Policy {
    /// Reads the keys.
    pub fn read(table: &mut Table) -> Checked<Self> {
        use CatchUp::{Each, None, Once};
        let attempts = table.get(
            "attempts",
            "How many runs that may have done work one slot gets. Default: 3 if sub-daily, else 1.",
        );
        let backoff = table.get(
            "backoff",
            "The least wait before a slot's second attempt. It doubles, up to an hour. Default: 30s.",
        );
        let catch_up = table.choice(
            "catch_up",
            "What becomes of the firings that a late tick finds. Default: once.",
            &[
                ("once", (Once, Once)),
                ("each", (Each, Each)),
                ("none", (None, None)),
                ("sub-daily", (Once, None)),
            ],
        );
        let cap = table
            .get("cap", "Firings older than this expire. Default: 24h, or the longest gap between firings if longer.")
            .positive()
            .and_then(|cap, place| Ok((cap, place.clone())));
        let jitter = table.get(
            "jitter",
            "Delays each firing by less than this, and less than its schedule's shortest gap. Default: 0.",
        );
        Ok(Self {
            attempts: attempts.optional()?,
            backoff: backoff.optional()?,
            catch_up: catch_up.optional()?,
            cap: cap.optional()?,
            jitter: jitter.optional()?,
        })
    }

    /// `spec`, under a job's own keys, and for those that it lacks the `file`'s.
    pub fn apply(&self, file: &Self, spec: Spec) -> Spec {
        let catch_up = self.catch_up.or(file.catch_up);
        let is_sub_daily = spec.timetable.is_sub_daily();
        let jitter = self.jitter.or(file.jitter);
        Spec {
            jitter: jitter.map_or(Jitter::NONE, |most| spec.timetable.jitter(most)),
            attempts: self.attempts.or(file.attempts).unwrap_or(spec.attempts),
            backoff: self
                .backoff
                .or(file.backoff)
                .map_or(spec.backoff, Backoff::new),
            catch_up: catch_up.map_or(
                spec.catch_up,
                |(often, seldom)| if is_sub_daily { often } else { seldom },
            ),
            cap: match (&self.cap, &file.cap) {
                (Some((own, _)), _) => Cap::UselessAfter(*own),
                (None, Some((shared, _))) => Cap::Limit(*shared),
                (None, None) => spec.cap,
            },
            ..spec
        }
    }

    /// Reports a file's `cap` under which a late tick could find none of some job's firings.
    pub fn check_cap<'a>(&self, specs: impl IntoIterator<Item = &'a Spec>) {
        let Some((cap, place)) = &self.cap else {
            return;
        };
        let too_short = |spec: &'a Spec| {
            let inherits = matches!(spec.cap, Cap::Limit(_)) && spec.catch_up != CatchUp::None;
            let schedules = Some(spec.timetable.schedules()).filter(|_| inherits)?;
            let error = timewindow::CatchUp::check_cap_together(*cap, schedules).err()?;
            (!spec.timetable.is_wholly_mirrored(jiff::Timestamp::now()))
                .then_some((&spec.name, error))
        };
        let worst = specs
            .into_iter()
            .filter_map(too_short)
            .max_by_key(|(_, error)| error.smallest);
        if let Some((name, error)) = worst {
            place.report_error(format_args!(
                "for `{name}`, {error}, or give it its own `cap`"
            ));
        }
    }
}
