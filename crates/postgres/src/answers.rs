//! Gathering what queries gave into one JSON object of bounded size, without copying it.

use std::collections::BinaryHeap;

use serde_json::{Value, json};

use crate::error::Error;
use crate::query::{Query, Statement};
use crate::rows::Rows;

/// The fields of [`Reading::json`] that are not queries. Each is an array of objects with a `query`.
///
/// - `left_out`: the `rows` that did not fit, the `functions` that are forbidden, and the `error` in a
///   `database` that was not read.
/// - `not_applicable`: the `reason` why a query, or a `database`, was passed over.
/// - `query_keys`: each query that is not built in, with its `key`.
pub const BOOKKEEPING: [&str; 3] = ["left_out", "not_applicable", "query_keys"];

/// What a list of queries gave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reading {
    /// An object with each query's array of rows, `null` for one that failed, and nothing for one that
    /// does not apply. With built-in queries, keys or several databases, it has [`BOOKKEEPING`] too.
    pub json: String,
    /// Each distinct failure, with the names of the queries that it befell: none, if it befell a database.
    pub failures: Vec<(Error, Vec<String>)>,
    /// Whether [`Bounds::timeout`](crate::Bounds::timeout) passed before the end.
    pub timed_out: bool,
}

/// What became of a query, or of a database.
pub(crate) enum Outcome {
    /// With the calls that the host forbids.
    Rows(Rows, Vec<String>),
    Failed(Error),
    NotApplicable(String),
}

/// A reading that is under way.
pub(crate) struct Answers<'a> {
    queries: &'a [Query],
    has_databases: bool,
    answers: Vec<Answer>,
    /// For the whole.
    limit: usize,
    /// What cannot be left out.
    fixed_bytes: usize,
    ranked_bytes: usize,
    /// The weighted size, the weight and the index of each answer that can give way.
    ranked: BinaryHeap<(usize, usize, usize)>,
}

struct Answer {
    /// Its index. `None` stands for all of a database.
    query: Option<usize>,
    database: Option<String>,
    outcome: Outcome,
}

impl<'a> Answers<'a> {
    pub(crate) fn new(queries: &'a [Query], has_databases: bool, limit: usize) -> Self {
        let field = |query: &Query| Value::from(query.name()).to_string().len() + "{:null}".len();
        Self {
            queries,
            has_databases,
            answers: Vec::new(),
            limit,
            fixed_bytes: queries.iter().map(field).sum(),
            ranked_bytes: 0,
            ranked: BinaryHeap::new(),
        }
    }

    /// Room for the next rows of `query`: no more than they could keep.
    pub(crate) fn rows_for(&self, query: usize, database: Option<&str>) -> Rows {
        let room = self.limit.saturating_sub(self.fixed_bytes);
        let Some(weight) = self.weight(query) else {
            return Rows::new(room, false, database);
        };
        let longest = self.ranked.peek().map_or(0, |(size, ..)| size / weight);
        let free = room.saturating_sub(self.ranked_bytes);
        Rows::new(free.max(longest.min(room / 2)), true, database)
    }

    pub(crate) fn add(&mut self, query: Option<usize>, database: Option<&str>, outcome: Outcome) {
        if let Outcome::Rows(rows, _) = &outcome {
            if let Some(weight) = query.and_then(|query| self.weight(query)) {
                self.ranked_bytes += rows.bytes();
                self.ranked
                    .push((rows.bytes() * weight, weight, self.answers.len()));
            } else {
                self.fixed_bytes += rows.bytes();
            }
        }
        self.answers.push(Answer {
            query,
            database: database.map(str::to_owned),
            outcome,
        });
        self.make_room(0);
    }

    pub(crate) fn finish(mut self, is_late: bool) -> Reading {
        // To leave rows out makes the bookkeeping longer.
        let mut bookkeeping = self.bookkeeping();
        while self.make_room(bookkeeping.len()) {
            bookkeeping = self.bookkeeping();
        }
        let failures = self.failures();
        let mut outcomes = Vec::from_iter(self.queries.iter().map(|_| Vec::new()));
        for Answer { query, outcome, .. } in self.answers {
            if let Some(query) = query {
                outcomes[query].push(outcome);
            }
        }
        let fields = self.queries.iter().zip(outcomes);
        let fields = fields.filter_map(|(query, outcomes)| {
            let name = format!(",{}:", Value::from(query.name()));
            Some(join(name, array(outcomes)?))
        });
        let members = fields.chain([bookkeeping]).fold(String::new(), join);
        Reading {
            json: enclose('{', members, '}'),
            timed_out: is_late && !failures.is_empty(),
            failures,
        }
    }

    /// How many times its bytes count when rows are left out; `None` if it may lose none.
    fn weight(&self, query: usize) -> Option<usize> {
        let builtin = self.queries[query].as_builtin().filter(|it| it.is_ranked)?;
        Some(if builtin.is_detail { 256 } else { 1 })
    }

    /// Leaves rows out until `more` bytes fit too, and says whether it left any. The longest gives way first.
    fn make_room(&mut self, more: usize) -> bool {
        let before = self.ranked_bytes;
        while self.limit < self.fixed_bytes + self.ranked_bytes + more
            && let Some((size @ 1.., weight, index)) = self.ranked.pop()
            && let Outcome::Rows(rows, _) = &mut self.answers[index].outcome
        {
            rows.pop();
            self.ranked_bytes -= size / weight - rows.bytes();
            self.ranked.push((rows.bytes() * weight, weight, index));
        }
        self.ranked_bytes < before
    }

    /// Each field, after a comma.
    fn bookkeeping(&self) -> String {
        let (mut left_out, mut not_applicable) = (Vec::new(), Vec::new());
        for answer in &self.answers {
            let query = answer.query.map(|query| self.queries[query].name());
            let (list, mut row) = match &answer.outcome {
                Outcome::Rows(rows, functions) if 0 < rows.left_out || !functions.is_empty() => (
                    &mut left_out,
                    json!({ "query": query, "rows": rows.left_out, "functions": functions }),
                ),
                Outcome::Failed(error) if answer.database.is_some() => {
                    // To cut a long one might leave half a secret, which no mask would match.
                    let error = Some(error.to_string()).filter(|text| text.len() <= 500);
                    let error = error.as_deref().unwrap_or("it failed");
                    let row = json!({ "query": query, "rows": 0, "functions": [], "error": error });
                    (&mut left_out, row)
                }
                Outcome::NotApplicable(reason) => (
                    &mut not_applicable,
                    json!({ "query": query, "reason": reason }),
                ),
                _ => continue,
            };
            if let Some(database) = &answer.database {
                row["database"] = database.as_str().into();
            }
            list.push(row);
        }
        let keys = Vec::from_iter(self.queries.iter().filter_map(|query| {
            let Statement::Own { name, key, .. } = &query.0 else {
                return None;
            };
            let is_placed = self.has_databases && !key.is_empty();
            let database = is_placed.then_some("database");
            let key = database.into_iter().chain(key.iter().map(String::as_str));
            Some(json!({ "query": name, "key": Value::from_iter(key) }))
        }));
        let has_keys = keys.iter().any(|row| row["key"] != json!([]));
        let has_own = !keys.is_empty();
        let is_plain = !self.has_databases && !has_keys && keys.len() == self.queries.len();
        let lists = [
            (left_out, !is_plain),
            (not_applicable, !is_plain),
            (keys, has_own && !is_plain),
        ];
        let fields = BOOKKEEPING.iter().zip(lists).filter(|(_, (_, is))| *is);
        fields
            .map(|(name, (rows, _))| format!(r#","{name}":{}"#, Value::from(rows)))
            .collect()
    }

    fn failures(&self) -> Vec<(Error, Vec<String>)> {
        let mut failures = Vec::<(Error, Vec<String>)>::new();
        for answer in &self.answers {
            let error = match (&answer.outcome, answer.database.clone()) {
                (Outcome::Failed(error), None) => error.clone(),
                (Outcome::Failed(error), Some(name)) => {
                    Error::InDatabase(name, error.clone().into())
                }
                _ => continue,
            };
            let name = answer.query.map(|it| self.queries[it].name().to_owned());
            match failures.iter_mut().find(|(known, _)| *known == error) {
                Some((_, names)) => names.extend(name),
                None => failures.push((error, Vec::from_iter(name))),
            }
        }
        failures
    }
}

/// The rows from every database, `null` if it only failed, and `None` if it ran nowhere.
fn array(outcomes: Vec<Outcome>) -> Option<String> {
    let has_failed = outcomes.iter().any(|it| matches!(it, Outcome::Failed(_)));
    let rows = outcomes.into_iter().filter_map(|outcome| match outcome {
        Outcome::Rows(rows, _) => Some(rows.into_text()),
        _ => None,
    });
    let rows = rows.reduce(join).map(|rows| enclose('[', rows, ']'));
    rows.or_else(|| has_failed.then(|| "null".to_owned()))
}

/// Only the shorter is copied, so a large result is never held twice.
fn join(mut left: String, mut right: String) -> String {
    if left.len() < right.len() {
        right.insert_str(0, &left);
        right
    } else {
        left.push_str(&right);
        left
    }
}

/// Each of `members` follows a comma.
fn enclose(open: char, mut members: String, close: char) -> String {
    members.replace_range(..members.len().min(1), open.encode_utf8(&mut [0; 4]));
    members.push(close);
    members
}
