//! The grammar in which a row gives its arguments. `HELP`, `COMMAND DOCS`, the manual and the
//! differential test all read it through [`Syntax::parse`].
//!
//! ```text
//! choice   = sequence { "|" sequence }
//! sequence = { item }
//! item     = ( "[" choice "]" | "(" choice ")" | TOKEN | name [ ":" type ] ) [ "..." ]
//! ```
//!
//! A token is a word with no lower-case letter, such as `NX`, `LIB-VER` or `*`.

use std::fmt;

const ELLIPSIS: &str = "...";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Syntax<'a> {
    /// A word that is sent as it stands.
    Token(&'a str),
    Value {
        name: &'a str,
        kind: ValueKind,
    },
    /// Never holds exactly one item. It is empty for a command without arguments.
    Sequence(Vec<Syntax<'a>>),
    Choice(Vec<Syntax<'a>>),
    Optional(Box<Syntax<'a>>),
    /// The item occurs once or more.
    Repeated(Box<Syntax<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    String,
    Key,
    Integer,
    Double,
    /// A Unix time, in seconds or milliseconds as its name says.
    Time,
    Pattern,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("expected {expected} at '{rest}'")]
    Unexpected { expected: &'static str, rest: String },
    #[error("unknown type '{0}'")]
    UnknownType(String),
}

impl<'a> Syntax<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        if text.is_empty() {
            return Ok(Syntax::Sequence(Vec::new()));
        }
        let mut parser = Parser { rest: text };
        let syntax = parser.choice()?;
        if parser.rest.is_empty() { Ok(syntax) } else { Err(parser.unexpected("the end")) }
    }

    /// The items of a sequence, or else this alone.
    pub fn items(&self) -> &[Syntax<'a>] {
        match self {
            Syntax::Sequence(items) => items,
            item => std::slice::from_ref(item),
        }
    }

    /// The fewest arguments that it takes.
    pub fn least_len(&self) -> usize {
        match self {
            Syntax::Token(_) | Syntax::Value { .. } => 1,
            Syntax::Sequence(items) => items.iter().map(Syntax::least_len).sum(),
            Syntax::Choice(options) => options.iter().map(Syntax::least_len).min().unwrap_or(0),
            Syntax::Optional(_) => 0,
            Syntax::Repeated(item) => item.least_len(),
        }
    }
}

/// As in Redis's `HELP`: `<key> [NX|XX] <member> [<member> ...]`.
impl fmt::Display for Syntax<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let join =
            |items: &[Syntax], gap| Vec::from_iter(items.iter().map(Syntax::to_string)).join(gap);
        match self {
            Syntax::Token(token) => formatter.write_str(token),
            Syntax::Value { name, .. } => write!(formatter, "<{name}>"),
            Syntax::Sequence(items) => formatter.write_str(&join(items, " ")),
            Syntax::Choice(options) => write!(formatter, "({})", join(options, "|")),
            Syntax::Optional(item) => match &**item {
                Syntax::Choice(options) => write!(formatter, "[{}]", join(options, "|")),
                Syntax::Repeated(item) => write!(formatter, "[{item} ...]"),
                item => write!(formatter, "[{item}]"),
            },
            Syntax::Repeated(item) => match &**item {
                Syntax::Optional(item) => write!(formatter, "[{item} ...]"),
                Syntax::Choice(_) => write!(formatter, "{item} ..."),
                item => write!(formatter, "{item} [{item} ...]"),
            },
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn choice(&mut self) -> Result<Syntax<'a>, SyntaxError> {
        let mut options = vec![self.sequence()?];
        while self.take("|") {
            options.push(self.sequence()?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { Syntax::Choice(options) })
    }

    fn sequence(&mut self) -> Result<Syntax<'a>, SyntaxError> {
        let mut items = vec![self.item()?];
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ']', ')']) {
            items.push(self.item()?);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Syntax::Sequence(items) })
    }

    fn item(&mut self) -> Result<Syntax<'a>, SyntaxError> {
        let item = if self.take("[") {
            Syntax::Optional(Box::new(self.group("]")?))
        } else if self.take("(") {
            self.group(")")?
        } else {
            self.word()?
        };
        Ok(if self.take(ELLIPSIS) { Syntax::Repeated(Box::new(item)) } else { item })
    }

    fn group(&mut self, end: &'static str) -> Result<Syntax<'a>, SyntaxError> {
        let inner = self.choice()?;
        if self.take(end) { Ok(inner) } else { Err(self.unexpected(end)) }
    }

    fn word(&mut self) -> Result<Syntax<'a>, SyntaxError> {
        let len = self.rest.find([' ', '|', '[', ']', '(', ')', '.']).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(len);
        if word.is_empty() {
            return Err(self.unexpected("a word"));
        }
        self.rest = rest.trim_start();
        if !word.contains(char::is_lowercase) {
            return Ok(Syntax::Token(word));
        }
        let implied = if word == "key" { "key" } else { "" };
        let (name, kind) = word.split_once(':').unwrap_or((word, implied));
        let kind = match kind {
            "" => ValueKind::String,
            "key" => ValueKind::Key,
            "int" => ValueKind::Integer,
            "double" => ValueKind::Double,
            "time" => ValueKind::Time,
            "pattern" => ValueKind::Pattern,
            unknown => return Err(SyntaxError::UnknownType(unknown.to_owned())),
        };
        Ok(Syntax::Value { name, kind })
    }

    fn take(&mut self, mark: &str) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn unexpected(&self, expected: &'static str) -> SyntaxError {
        SyntaxError::Unexpected { expected, rest: self.rest.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_binds_looser_than_a_sequence() {
        let seconds = Syntax::Value { name: "seconds", kind: ValueKind::Integer };
        let expiry = Syntax::Sequence(vec![Syntax::Token("EX"), seconds]);
        let expected = Syntax::Sequence(vec![
            Syntax::Repeated(Box::new(Syntax::Value { name: "key", kind: ValueKind::Key })),
            Syntax::Optional(Box::new(Syntax::Choice(vec![expiry, Syntax::Token("*")]))),
        ]);
        assert_eq!(Syntax::parse("key... [EX seconds:int | *]"), Ok(expected));
    }

    #[test]
    fn it_prints_without_types() {
        let cases = [
            ("(key value)...", "<key> <value> [<key> <value> ...]"),
            ("(ON|OFF) [PREFIX p]... [n:int...]", "(ON|OFF) [PREFIX <p> ...] [<n> ...]"),
            ("[NX|EX s:int]", "[NX|EX <s>]"),
        ];
        for (text, printed) in cases {
            assert_eq!(Syntax::parse(text).unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_malformed_row_is_an_error() {
        for text in ["[a", "a]", "(a|)", "[]", "a:float", "a..", "..."] {
            assert!(Syntax::parse(text).is_err(), "{text}");
        }
    }
}
