//! One query's rows, as JSON objects whose keys are distinct.
//!
//! Values stay the text that the server made. Parsing them would round large numbers.

use std::collections::HashSet;
use std::fmt::{self, Display};

use serde::de::{DeserializeOwned, Deserializer as _, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Error;

/// The rows from one database.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    /// Each row, after a comma.
    text: String,
    starts: Vec<usize>,
    /// The keys to use, if the server's repeat.
    renamed: Option<Vec<String>>,
    /// The first column of each row, as JSON.
    database: Option<String>,
    /// In bytes.
    room: usize,
    may_leave_out: bool,
    /// How many more rows there were.
    pub left_out: usize,
}

impl Rows {
    /// If it `may_leave_out`, rows past `room` are counted, in place of failing the query.
    pub(crate) fn new(room: usize, may_leave_out: bool, database: Option<&str>) -> Self {
        Self {
            database: database.map(|name| Value::from(name).to_string()),
            room,
            may_leave_out,
            ..Self::default()
        }
    }

    /// Adds a JSON object with the same keys as the others, or `None` if the server held it back.
    pub(crate) fn add(&mut self, row: Option<&str>) -> Result<(), Error> {
        match row.filter(|_| self.left_out == 0) {
            Some(row) => self.push(row).map_err(malformed)?,
            None => self.left_out += 1,
        }
        if self.room < self.bytes() {
            self.pop();
        }
        if self.left_out == 0 || self.may_leave_out {
            Ok(())
        } else {
            Err(Error::TooLarge)
        }
    }

    /// Leaves out the last row.
    pub(crate) fn pop(&mut self) {
        /// Memory is given back in steps of this size.
        const SLACK: usize = 256 << 10;
        if let Some(start) = self.starts.pop() {
            self.text.truncate(start);
            self.left_out += 1;
        }
        if self.text.len() + SLACK < self.text.capacity() {
            self.text.shrink_to_fit();
        }
    }

    /// Their size, less the brackets.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Each row, after a comma.
    pub(crate) fn into_text(self) -> String {
        self.text
    }

    pub(crate) fn parse<T: DeserializeOwned>(self) -> Result<Vec<T>, Error> {
        let array = format!("[{}]", self.text.trim_start_matches(','));
        serde_json::from_str(&array).map_err(malformed)
    }

    fn push(&mut self, row: &str) -> serde_json::Result<()> {
        let placed = self.database.as_ref().map(|database| {
            let comma = if row == "{}" { "" } else { "," };
            let rest = row.strip_prefix('{').unwrap_or(row);
            format!(r#"{{"database":{database}{comma}{rest}"#)
        });
        let row = placed.as_deref().unwrap_or(row);
        if self.starts.is_empty() {
            let keys = Vec::from_iter(fields(row)?.into_iter().map(|(key, _)| key));
            self.renamed = Some(distinct(&keys)).filter(|distinct| *distinct != keys);
        }
        self.starts.push(self.text.len());
        self.text.push(',');
        match &self.renamed {
            None => self.text += row,
            Some(keys) => {
                let values = fields(row)?.into_iter().map(|(_, value)| value);
                self.text += &object(keys.iter().map(String::as_str).zip(values));
            }
        }
        Ok(())
    }
}

fn malformed(error: serde_json::Error) -> Error {
    Error::Connection(error.to_string())
}

/// An object of these keys, and of values that display as JSON.
pub(crate) fn object<'a>(fields: impl Iterator<Item = (&'a str, impl Display)>) -> String {
    use fmt::Write as _;
    let mut object = String::from("{");
    for (index, (key, value)) in fields.enumerate() {
        let comma = if index == 0 { "" } else { "," };
        _ = write!(object, "{comma}{}:{value}", Value::from(key));
    }
    object + "}"
}

/// A repeated `sum` becomes `sum_2`, or the next such name that no column has.
fn distinct(keys: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = keys.iter().cloned().collect();
    let mut seen = HashSet::new();
    let rename = |key: &String| {
        let mut numbered = (2..).map(|number| format!("{key}_{number}"));
        let repeated = !seen.insert(key.clone());
        let free = repeated.then(|| numbered.find(|name| taken.insert(name.clone())));
        free.flatten().unwrap_or_else(|| key.clone())
    };
    keys.iter().map(rename).collect()
}

/// An object's fields, with any that a map would merge.
fn fields(object: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct Fields;
    impl<'de> Visitor<'de> for Fields {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a row")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(object).deserialize_map(Fields)
}
