//! Commands and their replies, whichever transport carries them.

use std::str::FromStr;

use crate::Error;

/// A command's name and arguments.
pub(super) type Command = Vec<String>;

#[derive(Debug)]
pub(super) enum Reply {
    Nil,
    Number(i64),
    Bytes(Vec<u8>),
    List(Vec<Reply>),
    Refused(String),
}

impl Reply {
    pub(super) fn text(self) -> Result<String, Error> {
        match self {
            Self::Bytes(bytes) => String::from_utf8(bytes).map_err(|_| unexpected()),
            other => Err(other.into_error()),
        }
    }

    pub(super) fn optional_text(self) -> Result<Option<String>, Error> {
        match self {
            Self::Nil => Ok(None),
            other => other.text().map(Some),
        }
    }

    pub(super) fn words(self) -> Result<Vec<String>, Error> {
        match self {
            Self::List(replies) => replies.into_iter().map(Self::text).collect(),
            other => Err(other.into_error()),
        }
    }

    /// A hash's fields and values.
    pub(super) fn pairs(self) -> Result<impl Iterator<Item = (String, String)>, Error> {
        let mut words = self.words()?.into_iter();
        Ok(std::iter::from_fn(move || words.next().zip(words.next())))
    }

    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Refused(why) => Error::Failed(why),
            _ => unexpected(),
        }
    }
}

pub(super) fn command(words: &[&str]) -> Command {
    words.iter().map(|&word| word.to_owned()).collect()
}

pub(super) fn parse<T: FromStr>(text: &str) -> Result<T, Error> {
    text.parse().map_err(|_| unexpected())
}

pub(super) fn unexpected() -> Error {
    Error::failed("its reply was not the one expected of Redis")
}
