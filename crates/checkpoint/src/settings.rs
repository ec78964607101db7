//! A config file, which notes each key that is read. So a key that nothing has read can be refused.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::{Error, Result};

/// Of any count or width. The product of two must not overflow where `usize` has 32 bits.
const LARGEST_SIZE: u64 = 1 << 24;
const LARGEST_COUNT: usize = 1 << 15;

pub struct Settings {
    file: String,
    /// The keys that lead here, each with its dot.
    within: String,
    values: Map<String, Value>,
    read: RefCell<BTreeSet<String>>,
    /// The sizes that were not there, and so took their defaults.
    pub assumed: RefCell<BTreeMap<String, usize>>,
}

/// Whether `name` is among the space-separated `patterns`, each of which may start or end with `*`.
pub fn is_listed(name: &str, patterns: &str) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => name.contains(pattern.trim_matches('*')),
        (true, false) => name.ends_with(&pattern[1..]),
        (false, true) => name.starts_with(pattern.trim_end_matches('*')),
        (false, false) => name == pattern,
    })
}

pub fn parse(file: &str, text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| Error::NotJson { file: file.into(), why: error.to_string() })
}

impl Settings {
    pub fn of_file(texts: &BTreeMap<String, String>, file: &str) -> Result<Self> {
        match parse(file, texts.get(file).ok_or_else(|| Error::Missing(file.into()))?)? {
            Value::Object(values) => Ok(Self {
                file: file.into(),
                within: String::new(),
                values,
                read: RefCell::default(),
                assumed: RefCell::default(),
            }),
            _ => Err(Error::NotJson { file: file.into(), why: "it is no object".into() }),
        }
    }

    pub fn values(&self) -> &Map<String, Value> {
        &self.values
    }

    /// `None` where it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.read.borrow_mut().insert(key.into());
        self.values.get(key).filter(|value| !value.is_null())
    }

    pub fn refusal(&self, key: &str, wanted: &str) -> Error {
        let value =
            self.values.get(key).map_or("its default".into(), |value| value.to_string().chars().take(80).collect());
        Error::Unsupported {
            file: self.file.clone(),
            key: format!("{}{key}", self.within),
            value,
            wanted: wanted.into(),
        }
    }

    pub fn read<'a, T>(&'a self, key: &str, wanted: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(key).map(|value| read(value).ok_or_else(|| self.refusal(key, wanted))).transpose()
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.read(key, "a whole number from 1 to 16 million", as_size)
    }

    pub fn size(&self, key: &str, default: usize) -> Result<usize> {
        let size = self.optional_size(key)?;
        self.assumed.borrow_mut().extend(size.is_none().then(|| (key.into(), default)));
        Ok(size.unwrap_or(default))
    }

    /// A size that is multiplied by another, such as a number of heads.
    pub fn count(&self, key: &str, default: usize) -> Result<usize> {
        Some(self.size(key, default)?)
            .filter(|&count| count <= LARGEST_COUNT)
            .ok_or_else(|| self.refusal(key, "up to 32,768"))
    }

    /// One that is `if_absent` where it is not there, and `None` where it is null.
    pub fn nullable_size(&self, key: &str, if_absent: usize) -> Result<Option<usize>> {
        Ok(self.optional_size(key)?.or((!self.values.contains_key(key)).then_some(if_absent)))
    }

    pub fn sizes(&self, key: &str, default: &[usize]) -> Result<Vec<usize>> {
        let read = self.read(key, "a list of sizes", |list| list.as_array()?.iter().map(as_size).collect())?;
        Ok(read.unwrap_or(default.to_vec()))
    }

    /// A height and a width, or one size for both.
    pub fn sides(&self, key: &str, default: usize) -> Result<[usize; 2]> {
        let sides = match self.get(key) {
            Some(Value::Array(_)) => self.sizes(key, &[])?,
            _ => vec![self.size(key, default)?; 2],
        };
        let sides = sides.try_into().ok().filter(|sides: &[usize; 2]| sides.iter().all(|&side| side <= LARGEST_COUNT));
        sides.ok_or_else(|| self.refusal(key, "one size or two, of up to 32,768"))
    }

    /// One that may be 0, such as a token's id.
    pub fn index(&self, key: &str, default: i64) -> Result<i64> {
        let read = |value: &Value| value.as_i64().filter(|index| (0..=LARGEST_SIZE as i64).contains(index));
        Ok(self.read(key, "a whole number from 0 up", read)?.unwrap_or(default))
    }

    pub fn optional_number(&self, key: &str) -> Result<Option<f64>> {
        self.read(key, "a number above 0", |value| value.as_f64().filter(|&number| number > 0.0))
    }

    pub fn number(&self, key: &str, default: f64) -> Result<f64> {
        Ok(self.optional_number(key)?.unwrap_or(default))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.read(key, "true or false", Value::as_bool)?.unwrap_or(default))
    }

    pub fn text<'a>(&'a self, key: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.read(key, "a name", Value::as_str)?.unwrap_or(default))
    }

    /// What the key's value names among the `choices`.
    pub fn choice<T: Copy>(&self, key: &str, default: &str, choices: &[(&str, T)]) -> Result<T> {
        let name = self.text(key, default)?;
        let names = || Vec::from_iter(choices.iter().map(|&(name, _)| name)).join(", ");
        choices
            .iter()
            .find(|(own, _)| *own == name)
            .map(|&(_, choice)| choice)
            .ok_or_else(|| self.refusal(key, &names()))
    }

    /// For a key of which only one value is built.
    pub fn require(&self, key: &str, only: impl Into<Value>) -> Result<()> {
        let only: Value = only.into();
        let is_it =
            |value: &Value| (*value == only || (only.is_number() && value.as_f64() == only.as_f64())).then_some(());
        self.read(key, &only.to_string(), is_it).map(drop)
    }

    /// The object under `key`, which is empty where there is none. It has to be [finished](Settings::finish) too.
    pub fn inner(&self, key: &str) -> Result<Self> {
        let values = self.read(key, "an object", |value| value.as_object().cloned())?.unwrap_or_default();
        Ok(Self {
            file: self.file.clone(),
            within: format!("{}{key}.", self.within),
            values,
            read: RefCell::default(),
            assumed: RefCell::default(),
        })
    }

    /// These keys are known not to matter.
    pub fn ignore(&self, patterns: &str) {
        self.read.borrow_mut().extend(self.values.keys().filter(|key| is_listed(key, patterns)).cloned());
    }

    /// Refuses any key that has a value, and was neither read nor ignored.
    pub fn finish(&self) -> Result<()> {
        let read = self.read.borrow();
        let unread = self.values.iter().find(|(key, value)| !value.is_null() && !read.contains(*key));
        unread.map_or(Ok(()), |(key, _)| {
            Err(Error::UnknownKey { file: self.file.clone(), key: format!("{}{key}", self.within) })
        })
    }
}

fn as_size(value: &Value) -> Option<usize> {
    let number =
        value.as_f64().filter(|number| number.fract() == 0.0 && (1.0..=LARGEST_SIZE as f64).contains(number))?;
    Some(number as usize)
}
