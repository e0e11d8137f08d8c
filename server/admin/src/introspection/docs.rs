//! A row as `COMMAND DOCS` shows it. `redis-cli` builds its hints from this.

use rondo_model::command::syntax::{Syntax, ValueKind};

use crate::prelude::*;

/// Redis's tree has fewer kinds of node than [`Syntax`], and marks them instead.
#[derive(Default)]
struct Argument {
    name: String,
    kind: &'static str,
    token: Option<&'static str>,
    key_spec: Option<usize>,
    is_optional: bool,
    is_repeated: bool,
    repeats_token: bool,
    parts: Vec<Argument>,
}

pub fn document(commands: &[&Command], reply: &mut Reply) {
    reply.map(commands.len());
    for command in commands {
        let mut builder = Builder { spec_count: command.keys.len(), key_count: 0 };
        let arguments = builder.arguments(command.arguments().items());
        let subcommands: Vec<_> = command.subcommands().collect();
        let len = 3 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty());
        reply.field(command.name).map(len);
        let texts = ["summary", command.summary, "since", command.since, "group", command.group];
        texts.iter().for_each(|text| reply.bulk(text));
        write_arguments(&arguments, reply);
        if !subcommands.is_empty() {
            document(&subcommands, reply.field("subcommands"));
        }
    }
}

struct Builder {
    spec_count: usize,
    key_count: usize,
}

impl Builder {
    fn arguments(&mut self, items: &[Syntax<'static>]) -> Vec<Argument> {
        items.iter().map(|item| self.argument(item)).collect()
    }

    fn argument(&mut self, syntax: &Syntax<'static>) -> Argument {
        match syntax {
            Syntax::Token(token) => Argument {
                name: token.to_lowercase(),
                kind: "pure-token",
                token: Some(token),
                ..Argument::default()
            },
            Syntax::Value { name, kind } => self.value(name, *kind),
            Syntax::Choice(options) => group("oneof", self.arguments(options)),
            Syntax::Sequence(items) => {
                let mut parts = self.arguments(items);
                match (&items[..], &parts[..]) {
                    (
                        [Syntax::Token(token), _],
                        [_, Argument { token: None, is_optional: false, .. }],
                    ) => Argument { token: Some(token), ..parts.remove(1) },
                    _ => group("block", parts),
                }
            }
            Syntax::Optional(item) => Argument { is_optional: true, ..self.argument(item) },
            Syntax::Repeated(item) => {
                let item = self.argument(item);
                Argument { is_repeated: true, repeats_token: item.token.is_some(), ..item }
            }
        }
    }

    fn value(&mut self, name: &str, kind: ValueKind) -> Argument {
        // Keys come in the order of their specifications.
        let last_spec = self.spec_count.checked_sub(1).filter(|_| kind == ValueKind::Key);
        let key_spec = last_spec.map(|last| last.min(self.key_count));
        self.key_count += usize::from(kind == ValueKind::Key);
        let kind = match kind {
            ValueKind::String => "string",
            ValueKind::Key => "key",
            ValueKind::Integer => "integer",
            ValueKind::Double => "double",
            ValueKind::Time => "unix-time",
            ValueKind::Pattern => "pattern",
        };
        Argument { name: name.to_owned(), kind, key_spec, ..Argument::default() }
    }
}

fn group(kind: &'static str, parts: Vec<Argument>) -> Argument {
    let name = Vec::from_iter(parts.iter().take(2).map(|part| &*part.name)).join("-");
    Argument { name, kind, parts, ..Argument::default() }
}

/// Adds a pair to a map, unless there are no arguments.
fn write_arguments(arguments: &[Argument], reply: &mut Reply) {
    if !arguments.is_empty() {
        reply.field("arguments").array(arguments.len());
        arguments.iter().for_each(|argument| argument.write(reply));
    }
}

impl Argument {
    fn write(&self, reply: &mut Reply) {
        let mut texts = vec![["name", &self.name], ["type", self.kind]];
        texts.extend(self.parts.is_empty().then_some(["display_text", &self.name]));
        texts.extend(self.token.map(|token| ["token", token]));
        let flags = [
            self.is_optional.then_some("optional"),
            self.is_repeated.then_some("multiple"),
            self.repeats_token.then_some("multiple_token"),
        ];
        let flags: Vec<_> = flags.into_iter().flatten().collect();
        let others = [self.key_spec.is_some(), !flags.is_empty(), !self.parts.is_empty()];
        reply.map(texts.len() + others.iter().filter(|is_there| **is_there).count());
        texts.iter().flatten().for_each(|text| reply.bulk(text));
        if let Some(index) = self.key_spec {
            reply.field("key_spec_index").integer(index);
        }
        if !flags.is_empty() {
            super::info::statuses(flags, reply.field("flags"));
        }
        write_arguments(&self.parts, reply);
    }
}
