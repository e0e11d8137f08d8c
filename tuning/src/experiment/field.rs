//! TOML values that know their name and their place in the file.

use std::fmt::Display;
use std::ops::RangeInclusive;

use toml::Spanned;
use toml::de::DeValue;

use crate::units::parse_bytes;

/// What is wrong with a file, and at which byte.
#[derive(Debug)]
pub struct ParseError {
    pub offset: usize,
    pub cause: String,
}

pub type Parsed<T> = Result<T, ParseError>;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a str,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Field<'a> {
    pub fn new(name: &'a str, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { name, offset: value.span().start, value: value.get_ref() }
    }

    pub fn error(self, cause: impl Display) -> ParseError {
        ParseError { offset: self.offset, cause: cause.to_string() }
    }

    pub fn must_be(self, expected: impl Display) -> ParseError {
        let found = match self.value {
            DeValue::String(text) => format!("the text {text:?}"),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(truth) => truth.to_string(),
            DeValue::Datetime(_) => "a date".into(),
            DeValue::Array(_) => "a list".into(),
            DeValue::Table(_) => "a table".into(),
        };
        self.error(format!("{} must be {expected}, not {found}", self.name.escape_debug()))
    }

    /// The fields of a table, whatever their names.
    pub fn entries(self) -> Parsed<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.must_be("a table"))?;
        Ok(table.iter().map(|(name, value)| Self::new(name.get_ref(), value)).collect())
    }

    /// A table with no names but `known`.
    pub fn table(self, known: &[&str]) -> Parsed<Table<'a>> {
        let fields = self.entries()?;
        let Some(unknown) = fields.iter().find(|field| !known.contains(&field.name)) else {
            return Ok(Table { whole: self, fields });
        };
        let name = unknown.name.to_lowercase();
        let hint = match known.iter().find(|known| strsim::damerau_levenshtein(known, &name) <= 2) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("{} takes {}", self.name, known.join(", ")),
        };
        Err(unknown.error(format!("unknown setting {:?}; {hint}", unknown.name)))
    }

    /// The items of a list. Any other value is a list of itself.
    pub fn items(self) -> Parsed<Vec<Self>> {
        match self.value.as_array() {
            Some(items) if items.is_empty() => {
                Err(self.error(format!("{} is an empty list", self.name.escape_debug())))
            }
            Some(items) => Ok(items.iter().map(|item| Self::new(self.name, item)).collect()),
            None => Ok(vec![self]),
        }
    }

    pub fn text(self) -> Parsed<&'a str> {
        self.value.as_str().ok_or_else(|| self.must_be("text in quotes"))
    }

    /// Text that is safe on a terminal and in a comment.
    pub fn line(self) -> Parsed<String> {
        let text = self.text()?.trim();
        let is_line = !text.is_empty() && !text.contains(char::is_control);
        is_line.then(|| text.into()).ok_or_else(|| self.must_be("one line of text"))
    }

    /// One of `choices`, in any letter case.
    pub fn choice(self, choices: &[impl AsRef<str>]) -> Parsed<usize> {
        let choices: Vec<_> = choices.iter().map(AsRef::as_ref).collect();
        let text = self.value.as_str().unwrap_or_default().trim();
        let exact = choices.iter().position(|choice| *choice == text);
        exact
            .or_else(|| choices.iter().position(|choice| choice.eq_ignore_ascii_case(text)))
            .ok_or_else(|| self.must_be(format!("one of {choices:?}")))
    }

    /// A directive's value as a server reads it.
    pub fn word(self) -> Parsed<String> {
        match (self.value, self.as_number()) {
            (DeValue::Boolean(truth), _) => Ok(if *truth { "yes" } else { "no" }.into()),
            (DeValue::String(text), _) if text.is_empty() => Ok(String::new()),
            (_, Some(number)) => Ok(number.to_string()),
            _ => self.line(),
        }
    }

    fn as_number(self) -> Option<f64> {
        match self.value {
            DeValue::Integer(number) => {
                Some(i64::from_str_radix(number.as_str(), number.radix()).ok()? as f64)
            }
            DeValue::Float(number) => number.as_str().parse().ok(),
            _ => None,
        }
    }

    pub fn number(self, range: RangeInclusive<f64>) -> Parsed<f64> {
        let number = self.as_number().filter(|number| range.contains(number));
        number.ok_or_else(|| self.must_be(format!("a number {}", between(&range))))
    }

    pub fn count(self, range: RangeInclusive<u64>) -> Parsed<u64> {
        let count = self.as_count().filter(|count| range.contains(count));
        count.ok_or_else(|| self.must_be(format!("a whole number {}", between(&range))))
    }

    fn as_count(self) -> Option<u64> {
        let number = self.as_number().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        number.map(|number| number as u64)
    }

    pub fn bytes(self, range: RangeInclusive<u64>) -> Parsed<u64> {
        let bytes = self.value.as_str().map_or(self.as_count(), parse_bytes);
        bytes.filter(|bytes| range.contains(bytes)).ok_or_else(|| {
            let range = range.into_inner();
            let [least, most] = [range.0, range.1].map(|bytes| crate::units::bytes(bytes as f64));
            self.must_be(format!("a size such as \"64mb\", from {least} to {most}"))
        })
    }
}

fn between(range: &RangeInclusive<impl Display>) -> String {
    format!("from {} to {}", range.start(), range.end())
}

pub struct Table<'a> {
    pub whole: Field<'a>,
    fields: Vec<Field<'a>>,
}

impl<'a> Table<'a> {
    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        self.fields.iter().find(|field| field.name == name).copied()
    }

    pub fn need(&self, name: &str) -> Parsed<Field<'a>> {
        self.get(name).ok_or_else(|| self.whole.error(format!("{} lacks {name}", self.whole.name)))
    }

    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(Field<'a>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(name).map(read).transpose()
    }

    /// Reads each item of a list that may be absent.
    pub fn each<T>(&self, name: &str, read: impl FnMut(Field<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.read(name, Field::items)?.into_iter().flatten().map(read).collect()
    }
}
