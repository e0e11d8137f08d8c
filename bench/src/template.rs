//! Reads an operation's template: `[WEIGHT:] COMMAND [=> REPLY] [; COMMAND [=> REPLY]]...`.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use rondo_resp::number::parse_i64;
use rondo_resp::slot::slot_of;

use crate::pattern::{Digits, Pattern, Source, digits};
use crate::values::Values;
use crate::word::{Token, Word};
use crate::{Error, Result};

/// The most bytes of requests that may be in flight on all connections together.
pub const MAX_REQUEST_BYTES: usize = 4 << 30;

#[derive(Debug)]
pub struct Template {
    pub weight: u32,
    /// Never empty.
    pub commands: Vec<Command>,
    /// All the commands in RESP, unless their length varies.
    fixed: Option<Pattern>,
    /// Where in a fixed request the key lies that a cluster routes it by.
    fixed_key: Option<Range<usize>>,
    /// Its place among the report's tallies.
    pub tally: usize,
    /// What follows when its first reply is null.
    pub on_miss: Option<Box<Template>>,
}

#[derive(Debug)]
pub struct Command {
    pub name: String,
    pub words: Vec<Word>,
    /// The text of the reply, if the template gives one.
    pub expected: Option<Expected>,
    /// The commands that a cluster runs or redirects as one: a transaction, or this one alone.
    pub group: Range<usize>,
}

#[derive(Debug)]
pub struct Expected {
    word: Word,
    fixed: Option<Pattern>,
}

impl Expected {
    #[inline(always)]
    pub fn matches<'a>(&self, text: &[u8], number: impl Fn(Source) -> &'a Digits) -> bool {
        match &self.fixed {
            Some(pattern) => pattern.matches(text, number),
            None => self.text(number) == text,
        }
    }

    #[cold]
    pub fn text<'a>(&self, number: impl Fn(Source) -> &'a Digits) -> Vec<u8> {
        let mut text = Vec::new();
        self.word.render(&mut text, &mut |source| *number(source));
        text
    }
}

impl Command {
    pub fn new(words: Vec<Word>) -> Self {
        let name = words.first().map(Word::name).unwrap_or_default();
        Self { name, words, expected: None, group: 0..0 }
    }

    pub fn literal(words: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        Self::new(words.into_iter().map(Word::literal).collect())
    }

    /// The place of its first key among its words.
    fn key_place(&self) -> Option<usize> {
        let name_at = |place| self.words.get(place).map(Word::name).unwrap_or_default();
        let place = match self.name.as_str() {
            "PING" | "ECHO" | "SELECT" | "PUBLISH" | "CLIENT" | "WAIT" | "WAITAOF" | "DEBUG"
            | "CONFIG" | "INFO" | "SCAN" | "KEYS" | "SCRIPT" | "FUNCTION" | "CLUSTER" => None,
            "EVAL" | "EVAL_RO" | "EVALSHA" | "EVALSHA_RO" | "FCALL" | "FCALL_RO" | "BLMPOP"
            | "BZMPOP" => (name_at(2) != "0").then_some(3),
            "BITOP" | "OBJECT" | "MEMORY" | "XINFO" | "XGROUP" | "ZUNION" | "ZINTER" | "ZDIFF"
            | "SINTERCARD" | "ZINTERCARD" | "LMPOP" | "ZMPOP" | "MSETEX" => Some(2),
            "XREAD" | "XREADGROUP" => (2..self.words.len()).find(|it| name_at(it - 1) == "STREAMS"),
            _ => Some(1),
        };
        place.filter(|&place| place < self.words.len())
    }
}

impl Template {
    pub fn parse(text: &str, values: &Arc<Values>) -> Result<Self> {
        Self::parse_words(text, values)
            .map_err(|reason| Error::Template { template: text.into(), reason })
    }

    fn parse_words(text: &str, values: &Arc<Values>) -> std::result::Result<Self, &'static str> {
        if text.matches("__value__").count().saturating_mul(values.max_size()) > MAX_REQUEST_BYTES {
            return Err("its values take more than 4 GiB");
        }
        let (mut tokens, mut weight) = (Token::split(text)?, 1);
        if let Some(number) = tokens.first().and_then(|token| token.text.strip_suffix(':')) {
            weight = number.parse().map_err(|_| "the weight is not a whole number")?;
            tokens.remove(0);
        }
        let mut commands = Vec::new();
        for command in tokens.split(|token| token.is(";")) {
            let (arguments, reply) = match command {
                [arguments @ .., arrow, reply] if arrow.is("=>") => {
                    (arguments, Some(Word::parse(reply, values)?))
                }
                _ => (command, None),
            };
            if arguments.iter().any(|token| token.is("=>")) {
                return Err("`=>` takes exactly one word");
            }
            if reply.as_ref().is_some_and(Word::is_fresh) {
                return Err("a reply cannot hold a fresh number");
            }
            if arguments.is_empty() {
                return Err("a command is empty");
            }
            let words = arguments.iter().map(|token| Word::parse(token, values));
            let command = Command::new(words.collect::<std::result::Result<_, _>>()?);
            let expected = reply.map(|word| Expected { fixed: Pattern::from_word(&word), word });
            commands.push(Command { expected, ..command });
        }
        Ok(Self { weight, ..Self::new(commands) })
    }

    pub fn new(mut commands: Vec<Command>) -> Self {
        let mut start = 0;
        while let [first, ..] = &commands[start..] {
            let is_last = |command: &Command| {
                first.name != "MULTI" || ["EXEC", "DISCARD"].contains(&command.name.as_str())
            };
            let end = commands[start..].iter().position(is_last);
            let end = end.map_or(commands.len(), |last| start + last + 1);
            commands[start..end].iter_mut().for_each(|command| command.group = start..end);
            start = end;
        }
        let fixed = commands.iter().try_fold(Pattern::default(), |mut request, command| {
            request.push_text(&format!("*{}\r\n", command.words.len()));
            for word in &command.words {
                request.push_bulk(&Pattern::from_word(word)?);
            }
            Some(request)
        });
        let fixed_key = fixed.as_ref().and_then(|it| keys_in(&commands, it.bytes()).next());
        Self { weight: 1, commands, fixed, fixed_key, tally: 0, on_miss: None }
    }

    /// A command of one word, in the inline protocol.
    pub fn inline(name: &[u8]) -> Self {
        let fixed = Pattern::from_word(&Word::literal([name, b"\r\n"].concat()));
        Self { fixed, ..Self::new(vec![Command::literal([name])]) }
    }

    pub fn words(&self) -> impl Iterator<Item = &Word> {
        self.commands.iter().flat_map(|command| &command.words)
    }

    pub fn max_len(&self) -> usize {
        self.fixed.as_ref().map_or_else(|| self.words().map(Word::max_len).sum(), Pattern::len)
    }

    /// The names of its commands, as a report shows them.
    pub fn label(&self) -> String {
        Vec::from_iter(self.commands.iter().map(|command| command.name.as_str())).join("+")
    }

    #[inline(always)]
    pub fn render(&self, output: &mut Vec<u8>, number: impl FnMut(Source) -> Digits) {
        match &self.fixed {
            Some(pattern) => pattern.render(output, number),
            None => self.render_words(output, number),
        }
    }

    #[cold]
    fn render_words(&self, output: &mut Vec<u8>, mut number: impl FnMut(Source) -> Digits) {
        let push_header = |output: &mut Vec<u8>, kind, count: usize| {
            output.push(kind);
            output.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
            output.extend_from_slice(b"\r\n");
        };
        let mut text = Vec::new();
        for command in &self.commands {
            push_header(output, b'*', command.words.len());
            for word in &command.words {
                word.render(&mut text, &mut number);
                push_header(output, b'$', text.len());
                output.append(&mut text);
                output.extend_from_slice(b"\r\n");
            }
        }
    }

    /// The slot of the first key in one of its requests.
    #[inline]
    pub fn slot(&self, request: &[u8]) -> Option<usize> {
        let key = match self.fixed {
            Some(_) => self.fixed_key.clone(),
            None => keys_in(&self.commands, request).next(),
        };
        key.map(|key| slot_of(&request[key]))
    }

    /// Whether its commands' keys share a slot, on a sample of numbers below `keys`.
    pub fn has_one_slot(&self, keys: u64) -> bool {
        const SAMPLES: u64 = 8;
        self.commands.len() == 1
            || (0..SAMPLES).all(|sample| {
                let (mut request, mut fresh) = (Vec::new(), sample);
                self.render(&mut request, |source| {
                    fresh += 1;
                    let is_fresh = matches!(source, Source::Random | Source::Drawn);
                    digits(if is_fresh { fresh } else { sample + source as u64 } % keys)
                });
                let slot = self.slot(&request);
                keys_in(&self.commands, &request).all(|key| Some(slot_of(&request[key])) == slot)
            })
    }
}

/// Where the first key of each command lies in `request`.
fn keys_in(commands: &[Command], request: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let parts = commands.iter().zip(split_request(request));
    parts.filter_map(|(command, (_, words))| words.get(command.key_place()?).cloned())
}

/// Where each command lies in a rendered request, and where its words do.
pub fn split_request(request: &[u8]) -> impl Iterator<Item = (Range<usize>, Vec<Range<usize>>)> {
    let read_header = |at: &mut usize| {
        let line = request.get(*at + 1..)?.split(|&byte| byte == b'\r').next()?;
        *at += line.len() + "$\r\n".len();
        usize::try_from(parse_i64(line)?).ok()
    };
    let mut at = 0;
    iter::from_fn(move || {
        let (start, mut words) = (at, Vec::new());
        for _ in 0..read_header(&mut at)? {
            let len = read_header(&mut at)?;
            words.push(at..at + len);
            at += len + "\r\n".len();
        }
        Some((start..at, words))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Template {
        Template::parse(text, &Arc::new(Values::padded(2))).unwrap()
    }

    #[test]
    fn sends_the_words_that_were_typed() {
        for (text, expected) in [
            ("3: ECHO 'a ; b' ; SET __key__ __value__ => OK", "ECHO|a ; b;SET|key:000000000042|42"),
            (r#"RPUSH l ';' \; "=>" #b '' "a\"\n""#, r#"RPUSH|l|;|;|=>|#b||a"\n"#),
            ("SADD s __id__ __random_id__ __rand_int__", "SADD|s|42|42|000000000042"),
            ("MGET '__other__' \\\n a__b__c __redis__:x", "MGET|__other__|a__b__c|__redis__:x"),
        ] {
            let mut request = Vec::new();
            parse(text).render(&mut request, |_| digits(42));
            let text_of = |word: Range<usize>| str::from_utf8(&request[word]).unwrap();
            let commands = split_request(&request)
                .map(|(_, words)| Vec::from_iter(words.into_iter().map(text_of)).join("|"));
            assert_eq!(Vec::from_iter(commands).join(";"), expected);
        }
    }

    #[test]
    fn knows_whether_its_keys_share_a_slot() {
        for (text, expected) in [
            ("INCR a ; INCR b", false),
            ("GET __random__ ; GET __random__", false),
            ("GET a:__id__ ; GET b:__id__", false),
            ("GET a{__id__} ; PING x ; XREAD COUNT 1 STREAMS {__id__}__random__ 0", true),
            ("MULTI ; EVAL x 1 __key__ ; EVAL x 0 y ; OBJECT FREQ __key__ ; EXEC", true),
        ] {
            assert_eq!(parse(text).has_one_slot(1000), expected, "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        let values = Arc::new(Values::padded(512 << 20));
        for (text, reason) in [
            ("", "a command is empty"),
            ("PING ;", "a command is empty"),
            ("=> OK", "a command is empty"),
            ("x: PING", "the weight is not a whole number"),
            ("ECHO 'a", "a quote is not closed"),
            ("PING =>", "`=>` takes exactly one word"),
            ("PING => a b", "`=>` takes exactly one word"),
            ("PING => __random__", "a reply cannot hold a fresh number"),
            ("GET a; GET b", "put spaces around"),
            ("GET 'a';GET b", "put spaces around"),
            ("PING =>PONG", "put spaces around"),
            ("GET user:__rand__", "a __placeholder__ is unknown"),
            ("EXPIRE a __ttl__", "__ttl__ needs --ttls"),
            (&"__value__".repeat(9), "its values take more than 4 GiB"),
        ] {
            let found = Template::parse_words(text, &values).unwrap_err();
            assert!(found.starts_with(reason), "{text}: {found}");
        }
    }
}
