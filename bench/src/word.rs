//! The words of a template, and the placeholders in them.

use std::sync::Arc;

use crate::pattern::{DIGITS, Digits, Source, TAG_DIGITS, number_of};
use crate::values::Values;

/// These look like placeholders, but are the names of Redis's own channels.
const CHANNEL_PREFIXES: [&str; 2] = ["redis", "sentinel"];

/// A word as it was typed. One with quotes or escapes is never syntax.
pub struct Token {
    pub text: String,
    pub is_quoted: bool,
}

impl Token {
    pub fn is(&self, syntax: &str) -> bool {
        !self.is_quoted && self.text == syntax
    }

    /// Splits as a shell does, but knows no comments.
    pub fn split(text: &str) -> Result<Vec<Self>, &'static str> {
        const UNCLOSED: &str = "a quote is not closed";
        let mut tokens = Vec::new();
        let mut rest = text.chars().peekable();
        loop {
            while rest.next_if(char::is_ascii_whitespace).is_some() {}
            if rest.peek().is_none() {
                return Ok(tokens);
            }
            let (mut text, mut bare, mut is_quoted) = (String::new(), String::new(), false);
            while let Some(next) = rest.next_if(|next| !next.is_ascii_whitespace()) {
                is_quoted |= "\\'\"".contains(next);
                match next {
                    '\\' if rest.next_if_eq(&'\n').is_some() => is_quoted &= !text.is_empty(),
                    '\\' => text.push(rest.next().unwrap_or('\\')),
                    '\'' | '"' => loop {
                        match rest.next().ok_or(UNCLOSED)? {
                            closing if closing == next => break,
                            '\\' if next == '"' => {
                                text.push(rest.next_if(|it| "$`\"\\".contains(*it)).unwrap_or('\\'))
                            }
                            other => text.push(other),
                        }
                    },
                    _ => [&mut text, &mut bare].into_iter().for_each(|it| it.push(next)),
                }
            }
            let token = Token { text, is_quoted };
            if [";", "=>"].iter().any(|syntax| bare.contains(syntax) && !token.is(syntax)) {
                return Err("put spaces around `;` and `=>`, or quote them to send them as text");
            }
            if token.is_quoted || !token.text.is_empty() {
                tokens.push(token);
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(Vec<u8>),
    /// A number's last digits, with leading zeros.
    Padded(Source, usize),
    Plain(Source),
    Value(Arc<Values>),
    Ttl(Arc<Values>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word(pub Vec<Piece>);

impl Word {
    pub fn literal(text: impl Into<Vec<u8>>) -> Self {
        Self(vec![Piece::Text(text.into())])
    }

    pub fn parse(token: &Token, values: &Arc<Values>) -> Result<Self, &'static str> {
        let padded = |source| Piece::Padded(source, DIGITS);
        let placeholders = [
            ("__key__", vec![Piece::Text("key:".into()), padded(Source::Index)]),
            ("__index__", vec![padded(Source::Index)]),
            ("__id__", vec![Piece::Plain(Source::Index)]),
            ("__value__", vec![Piece::Value(values.clone())]),
            ("__ttl__", vec![Piece::Ttl(values.clone())]),
            ("__random__", vec![padded(Source::Random)]),
            ("__rand_int__", vec![padded(Source::Random)]),
            ("__random_id__", vec![Piece::Plain(Source::Random)]),
            ("__drawn__", vec![padded(Source::Drawn)]),
            ("__connection__", vec![padded(Source::Connection)]),
        ];
        let word = Self::with_placeholders(token.text.as_bytes(), &placeholders);
        if !token.is_quoted && word.0.iter().any(Piece::resembles_placeholder) {
            return Err("a __placeholder__ is unknown; quote the word to send it as text");
        }
        if word.has_ttl() && !values.has_ttls() {
            return Err("__ttl__ needs --ttls");
        }
        Ok(word)
    }

    /// Reads an argument as `redis-benchmark` does.
    pub fn verbatim(text: &[u8], is_random: bool, has_tags: bool) -> Self {
        let [open, close] = ["{", "}"].map(|brace| Piece::Text(brace.into()));
        let random = ("__rand_int__", vec![Piece::Padded(Source::Random, DIGITS)]);
        let tag = ("{tag}", vec![open, Piece::Padded(Source::Tag, TAG_DIGITS), close]);
        let placeholders = is_random.then_some(random).into_iter().chain(has_tags.then_some(tag));
        Self::with_placeholders(text, &Vec::from_iter(placeholders))
    }

    fn with_placeholders(mut rest: &[u8], placeholders: &[(&str, Vec<Piece>)]) -> Self {
        let mut pieces = Vec::new();
        while let [first, after @ ..] = rest {
            let found = placeholders.iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
            match (found, pieces.last_mut()) {
                (Some((_, meaning)), _) => pieces.extend_from_slice(meaning),
                (None, Some(Piece::Text(text))) => text.push(*first),
                (None, _) => pieces.push(Piece::Text(vec![*first])),
            }
            rest = found.map_or(after, |(name, _)| &rest[name.len()..]);
        }
        Self(pieces)
    }

    /// Whether it differs between two uses in one operation.
    pub fn is_fresh(&self) -> bool {
        self.shows(Source::Random) || self.shows(Source::Drawn)
    }

    /// Whether the number itself is in it, and not only a value or a deadline that follows from it.
    pub fn shows(&self, wanted: Source) -> bool {
        let is_it = |piece: &Piece| matches!(piece, Piece::Padded(it, _) | Piece::Plain(it) if *it == wanted);
        self.0.iter().any(is_it)
    }

    pub fn has_ttl(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Ttl(_)))
    }

    pub fn has_value(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Value(_)))
    }

    pub fn max_len(&self) -> usize {
        let len = |piece: &Piece| match piece {
            Piece::Text(text) => text.len(),
            Piece::Value(values) => values.max_size(),
            _ => DIGITS,
        };
        self.0.iter().map(len).sum()
    }

    /// The text of a word without placeholders, in capitals.
    pub fn name(&self) -> String {
        match &self.0[..] {
            [Piece::Text(text)] => String::from_utf8_lossy(text).to_uppercase(),
            _ => String::new(),
        }
    }

    pub fn render(&self, output: &mut Vec<u8>, number: &mut dyn FnMut(Source) -> Digits) {
        let mut buffer = itoa::Buffer::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => output.extend_from_slice(text),
                Piece::Padded(source, width) => output.extend(&number(*source)[DIGITS - width..]),
                Piece::Plain(source) => {
                    output.extend(buffer.format(number_of(&number(*source))).as_bytes());
                }
                Piece::Value(values) => values.write(&number(Source::Index), output),
                Piece::Ttl(values) => {
                    output.extend(buffer.format(values.ttl(&number(Source::Index))).as_bytes());
                }
            }
        }
    }
}

impl Piece {
    fn resembles_placeholder(&self) -> bool {
        let Piece::Text(text) = self else { return false };
        let text = String::from_utf8_lossy(text);
        let parts = Vec::from_iter(text.split("__"));
        parts.windows(3).any(|window| {
            let name = window[1];
            !name.is_empty()
                && name.chars().all(|it| it.is_ascii_alphabetic() || it == '_')
                && !window[0].ends_with(|it: char| it.is_ascii_alphanumeric())
                && !CHANNEL_PREFIXES.contains(&name)
        })
    }
}
