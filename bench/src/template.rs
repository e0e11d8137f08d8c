//! Reads an operation's template: `[WEIGHT:] COMMAND [=> REPLY] [; COMMAND [=> REPLY]]...`.

use std::ops::Range;

use crate::pattern::{Pattern, Source};
use crate::{Error, Result};

/// The most bytes of requests that may be in flight on all connections together.
pub const MAX_REQUEST_BYTES: usize = 4 << 30;

#[derive(Debug)]
pub struct Template {
    pub weight: u32,
    /// All the commands, in RESP.
    pub request: Pattern,
    /// Where in the request the key lies that a cluster routes it by.
    pub key: Option<Range<usize>>,
    /// Never empty.
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub name: String,
    /// The text of the reply, if the template gives one.
    pub expected: Option<Pattern>,
}

impl Template {
    pub fn parse(text: &str, value_size: usize) -> Result<Self> {
        Self::parse_words(text, value_size)
            .map_err(|reason| Error::Template { template: text.into(), reason })
    }

    fn parse_words(text: &str, value_size: usize) -> std::result::Result<Self, &'static str> {
        if text.matches("__value__").count().saturating_mul(value_size) > MAX_REQUEST_BYTES {
            return Err("its values take more than 4 GiB");
        }
        let mut words = shell_words::split(text).map_err(|_| "a quote is not closed")?;
        let mut template =
            Self { weight: 1, request: Pattern::default(), key: None, commands: Vec::new() };
        if let Some(weight) = words.first().and_then(|word| word.strip_suffix(':')) {
            template.weight = weight.parse().map_err(|_| "the weight is not a whole number")?;
            words.remove(0);
        }
        for command in words.split(|word| word == ";") {
            let (arguments, expected) = match command {
                [arguments @ .., arrow, reply] if arrow == "=>" => {
                    (arguments, Some(Pattern::from_word(reply, value_size)))
                }
                _ => (command, None),
            };
            if arguments.iter().any(|word| word == "=>") {
                return Err("`=>` takes exactly one word");
            }
            if expected.as_ref().is_some_and(|reply| reply.uses(Source::Random)) {
                return Err("a reply cannot be __random__");
            }
            let name = arguments.first().ok_or("a command is empty")?.clone();
            let is_script = ["EVAL", "FCALL"].iter().any(|it| name.to_uppercase().starts_with(it));
            template.commands.push(Command { name, expected });
            template.request.push_text(&format!("*{}\r\n", arguments.len()));
            for (place, word) in arguments.iter().enumerate() {
                let word = Pattern::from_word(word, value_size);
                template.request.push_bulk(&word);
                if place == if is_script { 3 } else { 1 } {
                    let end = template.request.len() - "\r\n".len();
                    template.key.get_or_insert(end - word.len()..end);
                }
            }
        }
        Ok(template)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::digits;

    #[test]
    fn encodes_several_commands() {
        let template = Template::parse("3: ECHO 'a ; b' ; SET __key__ __value__ => OK", 2).unwrap();
        let mut request = Vec::new();
        template.request.render(&mut request, |_| digits(42));
        assert_eq!(
            String::from_utf8(request).unwrap(),
            "*2\r\n$4\r\nECHO\r\n$5\r\na ; b\r\n\
             *3\r\n$3\r\nSET\r\n$16\r\nkey:000000000042\r\n$2\r\n42\r\n"
        );
        assert_eq!(template.weight, 3);
        let expected = template.commands.iter().map(|c| c.expected.as_ref().map(Pattern::len));
        assert_eq!(expected.collect::<Vec<_>>(), [None, Some(2)]);
    }

    #[test]
    fn says_what_is_wrong() {
        for (text, reason) in [
            ("", "a command is empty"),
            ("PING ;", "a command is empty"),
            ("=> OK", "a command is empty"),
            ("x: PING", "the weight is not a whole number"),
            ("ECHO 'a", "a quote is not closed"),
            ("PING =>", "`=>` takes exactly one word"),
            ("PING => a b", "`=>` takes exactly one word"),
            ("PING => __random__", "a reply cannot be __random__"),
            (&"__value__".repeat(9), "its values take more than 4 GiB"),
        ] {
            assert_eq!(Template::parse_words(text, 512 << 20).unwrap_err(), reason, "{text}");
        }
    }
}
