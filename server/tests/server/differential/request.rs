//! A generated command, and the ways to send it.

use std::fmt;

use crate::support::*;
use rondo_admin::install_commands;
use rondo_model::Command;

#[derive(Clone)]
pub struct Request {
    pub command: &'static Command,
    /// The command's name and its arguments.
    pub words: Vec<Vec<u8>>,
    /// The places of the keys in `words`.
    pub key_places: Vec<usize>,
    /// A script command that is sent instead, runs `words` and returns their reply.
    pub wrapper: Option<Vec<Vec<u8>>>,
}

impl Request {
    pub fn new(name: &str, arguments: &[&[u8]]) -> Request {
        let command = install_commands().iter().find(|row| row.name == name).unwrap();
        let name = name.split('|').map(str::as_bytes);
        let words = name.chain(arguments.iter().copied()).map(Vec::from).collect();
        Request { command, words, key_places: Vec::new(), wrapper: None }
    }

    /// Adds the words of `line`.
    pub fn and(mut self, line: &str) -> Request {
        self.words.extend(words(line));
        self
    }

    /// The words that go over the wire.
    pub fn sent(&self) -> &[Vec<u8>] {
        self.wrapper.as_ref().unwrap_or(&self.words)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.key_places.iter().filter_map(|&place| self.words.get(place))
    }

    pub fn has(&self, token: &str) -> bool {
        self.words.iter().any(|word| word.eq_ignore_ascii_case(token.as_bytes()))
    }

    pub fn is_idempotent(&self) -> bool {
        self.has("IDMP") || self.has("IDMPAUTO")
    }

    /// The word after each `token`.
    pub fn after(&self, token: &str) -> impl Iterator<Item = &[u8]> {
        let pairs = self.words.windows(2);
        pairs.filter(|pair| pair[0].eq_ignore_ascii_case(token.as_bytes())).map(|pair| &*pair[1])
    }

    /// Makes a script run it. With `declares_keys`, the script visibly keeps to its `KEYS`, and so
    /// gets only their shards.
    pub fn wrap(&mut self, eval: &str, prelude: &str, call: &str, declares_keys: bool) {
        let (mut keys, mut arguments) = (Vec::new(), Vec::new());
        let mut terms = Vec::new();
        for (place, word) in self.words.iter().enumerate() {
            terms.push(if place < self.command.depth {
                format!("'{}'", word.escape_ascii())
            } else if declares_keys && self.key_places.contains(&place) {
                keys.push(word.clone());
                format!("KEYS[{}]", keys.len())
            } else {
                arguments.push(word.clone());
                format!("ARGV[{}]", arguments.len())
            });
        }
        let script = format!("{prelude}return redis.{call}({})", terms.join(", "));
        let head = [eval.into(), script.into(), keys.len().to_string().into()];
        self.wrapper = Some([head.into(), keys, arguments].concat());
    }
}

/// As `redis-cli` reads it.
impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let quoted = self.sent().iter().map(|word| {
            let text = word.escape_ascii().to_string();
            let is_bare = !text.is_empty() && !text.contains([' ', '\\']);
            if is_bare { text } else { format!("\"{text}\"") }
        });
        formatter.write_str(&Vec::from_iter(quoted).join(" "))
    }
}
