//! One key's value on its way from the file to the config.

use std::fmt::Display;
use std::time::Duration;

use timewindow_output::env;
use toml::de::DeValue;

use crate::{Checked, Node, Place, Template, Value};

/// A key that is absent, usable or reported. The three stay apart to the end, so an unusable value
/// never reads as an omitted one.
#[derive(Debug)]
#[must_use]
pub struct Setting<T> {
    pub(crate) key: &'static str,
    pub(crate) value: Checked<Option<T>>,
    pub(crate) place: Place,
}

impl<T> Setting<T> {
    /// The value, if the key was given.
    pub fn optional(self) -> Checked<Option<T>> {
        self.value
    }

    /// The value, or `default` if the key was not given.
    pub fn or(self, default: T) -> Checked<T> {
        Ok(self.value?.unwrap_or(default))
    }

    /// The value; if the key was not given, reports that with `remedy`.
    pub fn required(self, remedy: &str) -> Checked<T> {
        self.value?.ok_or_else(|| {
            self.place
                .report(format_args!("`{}` is missing", self.key), remedy)
        })
    }

    /// Converts the value. An error, which should read "cause; remedy", is reported at its place.
    pub fn try_map<U, E: Display>(self, convert: impl FnOnce(T) -> Result<U, E>) -> Setting<U> {
        self.and_then(|value, place| convert(value).map_err(|error| place.report_error(error)))
    }

    /// Converts the value with a function that reports its own problems.
    pub fn and_then<U>(self, convert: impl FnOnce(T, &Place) -> Checked<U>) -> Setting<U> {
        let value = self
            .value
            .and_then(|value| value.map(|value| convert(value, &self.place)).transpose());
        Setting {
            key: self.key,
            value,
            place: self.place,
        }
    }

    /// Refuses a value that `is_bad`, with an `error` that reads "cause; remedy".
    pub fn refuse_if(self, is_bad: impl FnOnce(&T) -> bool, error: &str) -> Self {
        self.try_map(|value| {
            if is_bad(&value) {
                Err(error)
            } else {
                Ok(value)
            }
        })
    }

    /// Refuses any value, unless the key `applies`: it is for what `owner` names.
    pub fn only_if(self, applies: bool, owner: &str) -> Self {
        self.and_then(|value, place| {
            let unused = || place.report(format_args!("this applies only to {owner}"), "remove it");
            applies.then_some(value).ok_or_else(unused)
        })
    }

    /// Where the value stands; if the key was not given, its table.
    pub fn place(&self) -> Place {
        self.place.clone()
    }

    /// Whether the key was given, usable or not.
    pub fn is_given(&self) -> bool {
        !matches!(self.value, Ok(None))
    }
}

impl<T: Value> Setting<T> {
    /// Lets the variable `name` win, if it is set.
    pub fn or_env(self, name: &str) -> Self {
        self.overridden(name, env::var(name).as_deref())
    }

    /// Lets `text`, from the flag or variable `name`, win.
    pub fn overridden(self, name: &str, text: Option<&str>) -> Self {
        let Some(text) = text else {
            return self;
        };
        let value = DeValue::String(text.into());
        Self::read(
            self.key,
            &Node {
                value: &value,
                place: self.place.outside(name, text),
            },
        )
    }

    pub(crate) fn read(key: &'static str, node: &Node) -> Self {
        let node = node.for_type::<T>();
        Self {
            key,
            value: T::read(&node).map(Some),
            place: node.place,
        }
    }
}

impl Setting<Duration> {
    /// Refuses zero.
    pub fn positive(self) -> Self {
        let key = self.key;
        self.and_then(|duration, place| {
            if duration.is_zero() {
                Err(place.report(
                    format_args!("`{key}` must be longer than 0"),
                    "write a duration such as \"30s\"",
                ))
            } else {
                Ok(duration)
            }
        })
    }
}

impl Setting<Template> {
    /// Has `parse` check the text now, unless it needs variables.
    pub fn check_literal<T, E: Display>(self, parse: impl FnOnce(&str) -> Result<T, E>) -> Self {
        self.try_map(|template| match template.literal() {
            Some(text) => parse(&text).map(|_| template),
            None => Ok(template),
        })
    }
}
