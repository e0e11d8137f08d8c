//! Makes seeded random requests by walking the syntax of the command table's rows.
//!
//! Each seed dwells on one group of commands, so that its keys reach deep states, and has its own
//! size of collections. Nothing here needs a server, so any test can use it as a workload.

use rondo_model::Command;
use rondo_model::command::syntax::{Syntax, ValueKind};

use super::exclusions::generated_rows;
use super::request::Request;
use super::vocabulary::Vocabulary;

/// Most writes remove something. These are drawn more often, to keep the keys filled.
const FILLERS: &[&str] = &[
    "set",
    "setbit",
    "pfadd",
    "rpush",
    "sadd",
    "zadd",
    "geoadd",
    "hset",
    "xadd",
    "xgroup|create",
    "xreadgroup",
    "xidmprecord",
    "function|load",
];
/// Lua passes no more arguments than it has registers.
const MOST_SCRIPTED_WORDS: usize = 200;

pub struct Generator {
    vocabulary: Vocabulary,
    everything: Menu,
    focus: Menu,
}

struct Menu {
    rows: Vec<&'static Command>,
    fillers: Vec<&'static Command>,
}

impl Menu {
    fn new(rows: Vec<&'static Command>) -> Menu {
        let fillers = rows.iter().copied().filter(|row| FILLERS.contains(&row.name)).collect();
        Menu { rows, fillers }
    }
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        let rows = Vec::from_iter(generated_rows().filter(|row| row.control.is_none()));
        let mut groups = Vec::from_iter(rows.iter().map(|row| row.group));
        groups.retain(|group| !matches!(*group, "server" | "connection"));
        groups.sort();
        groups.dedup();
        let group = groups[seed as usize % groups.len()];
        let focus = Menu::new(rows.iter().copied().filter(|row| row.group == group).collect());
        Generator { vocabulary: Vocabulary::new(seed), everything: Menu::new(rows), focus }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.vocabulary.chance(percent)
    }

    /// A `CONFIG SET` that moves the encoding thresholds, mostly down to where collections cross
    /// them often.
    pub fn thresholds(&mut self) -> Request {
        let choices = [
            ("hash-max-listpack-entries", "0 3 6 20 128"),
            ("hash-max-listpack-value", "12 64"),
            ("list-max-listpack-size", "1 3 6 20 -1 -2"),
            ("set-max-intset-entries", "0 3 6 20 512"),
            ("set-max-listpack-entries", "0 3 6 20 128"),
            ("set-max-listpack-value", "12 64"),
            ("zset-max-listpack-entries", "0 3 6 20 128"),
            ("zset-max-listpack-value", "12 64"),
            ("stream-node-max-entries", "1 3 6 100"),
            ("hll-sparse-max-bytes", "0 40 200 3000"),
        ];
        choices.iter().fold(Request::new("config|set", &[]), |request, (name, values)| {
            request.and(name).and(&self.vocabulary.pick(values))
        })
    }

    /// A request of any row but those that steer transactions.
    pub fn request(&mut self) -> Request {
        let is_filler = self.chance(30);
        self.draw(is_filler)
    }

    /// A write that adds something.
    pub fn filler(&mut self) -> Request {
        self.draw(true)
    }

    fn draw(&mut self, is_filler: bool) -> Request {
        let [focus, everything] = [&self.focus, &self.everything]
            .map(|menu| if is_filler { &menu.fillers } else { &menu.rows });
        let rows = if !focus.is_empty() && self.vocabulary.chance(70) { focus } else { everything };
        let command = *self.vocabulary.rng.choice(rows).unwrap();
        self.request_of(command)
    }

    /// About one in five is made invalid on purpose.
    fn request_of(&mut self, command: &'static Command) -> Request {
        let mut items = command.arguments().items().to_vec();
        if self.chance(10) {
            self.disorder_options(&mut items);
        }
        let mut draft = Draft {
            vocabulary: &mut self.vocabulary,
            request: Request::new(command.name, &[]),
            delicate_places: Vec::new(),
            announced_count: None,
        };
        items.iter().for_each(|item| draft.add(item));
        if draft.vocabulary.chance(15) {
            draft.damage();
        }
        draft.request
    }

    /// Swaps two options or repeats one. The other arguments keep their places.
    fn disorder_options(&mut self, items: &mut Vec<Syntax>) {
        let mut places = Vec::from_iter(0..items.len());
        places.retain(|&place| matches!(items[place], Syntax::Optional(_)));
        let rng = &mut self.vocabulary.rng;
        if let (Some(&first), Some(&second)) = (rng.choice(&places), rng.choice(&places)) {
            if first == second {
                items.insert(first, items[first].clone());
            } else {
                items.swap(first, second);
            }
        }
    }

    /// Has a script of some kind run the request.
    pub fn wrap(&mut self, request: &mut Request) {
        if request.words.len() <= MOST_SCRIPTED_WORDS {
            let eval = if self.chance(10) { "EVAL_RO" } else { "EVAL" };
            let prelude = if self.chance(25) { "redis.setresp(3) " } else { "" };
            let call = self.vocabulary.pick("call pcall");
            request.wrap(eval, prelude, &call, self.chance(60));
        }
    }
}

/// A request in the making.
struct Draft<'a> {
    vocabulary: &'a mut Vocabulary,
    request: Request,
    delicate_places: Vec<usize>,
    /// How long the next lists should be, as `numkeys` and the like have said.
    announced_count: Option<usize>,
}

impl Draft<'_> {
    fn add(&mut self, syntax: &Syntax) {
        let command = self.request.command;
        let place = self.request.words.len();
        match syntax {
            Syntax::Token(token) => {
                if *token == "STREAMS" {
                    self.announced_count = Some(self.vocabulary.rng.usize(1..3));
                }
                let is_lowered = self.vocabulary.chance(10);
                let token = if is_lowered { token.to_lowercase() } else { token.to_string() };
                self.request.words.push(token.into());
            }
            Syntax::Value { name: "numkeys" | "numfields" | "numids", .. } => {
                let count = self.vocabulary.rng.usize(1..4);
                self.announced_count = Some(count);
                self.request.words.push(count.to_string().into());
            }
            Syntax::Value { name, kind } => {
                if *kind == ValueKind::Key {
                    self.request.key_places.push(place);
                } else if Vocabulary::is_delicate(command, name) {
                    self.delicate_places.push(place);
                }
                self.request.words.push(self.vocabulary.value(command, name, *kind));
            }
            Syntax::Sequence(items) => items.iter().for_each(|item| self.add(item)),
            Syntax::Choice(options) => {
                let option = self.vocabulary.rng.choice(options).unwrap();
                self.add(option);
            }
            Syntax::Optional(item) => {
                let is_list = matches!(**item, Syntax::Repeated(_));
                if self.vocabulary.chance(if is_list { 80 } else { 35 }) {
                    self.add(item);
                }
            }
            Syntax::Repeated(item) => (0..self.repeat_count()).for_each(|_| self.add(item)),
        }
    }

    fn repeat_count(&mut self) -> usize {
        let is_filler = FILLERS.contains(&self.request.command.name);
        match self.announced_count {
            Some(count) if self.vocabulary.chance(95) => count,
            None if is_filler && self.vocabulary.chance(25) => {
                self.vocabulary.rng.usize(1..self.vocabulary.scale)
            }
            _ => self.vocabulary.rng.usize(1..4),
        }
    }

    /// Cuts the request short, adds to it or spoils a word. No argument moves, since a number
    /// could then turn into a deadline or a timeout.
    fn damage(&mut self) {
        let Request { command, words, .. } = &mut self.request;
        let place = self.vocabulary.rng.usize(command.depth..=words.len());
        if place == words.len() {
            words.push("extra".into());
        } else if self.vocabulary.chance(25) {
            words.truncate(place);
        } else if !self.delicate_places.contains(&place) {
            words[place] = self.vocabulary.junk();
        }
    }
}
