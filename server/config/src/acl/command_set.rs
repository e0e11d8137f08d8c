//! The commands that a selector allows, as one flag for each and as the rules that set them.

use rondo_model::command::{COMMANDS, Categories};

use super::pattern::is_word;
use crate::prelude::*;

/// Commands and categories of Redis and its modules that this server lacks. A rule for one is kept
/// and governs nothing, so that users written for Redis load as they are.
const ABSENT: &str = "sentinel @array @cms @cuckoo @json @search @tdigest @timeseries @topk";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandSet {
    /// Whether each command is allowed, by id. It is empty until a rule names a command or
    /// category.
    allowed: Vec<bool>,
    /// Commands that are allowed only with a certain first argument.
    first_arguments: Vec<(usize, Box<[u8]>)>,
    /// Whether the rules follow `+@all`, or else `-@all`.
    starts_full: bool,
    /// The rules for `ACL LIST`, in lower case. A rule is dropped when a later one overrides it.
    rules: Vec<Vec<u8>>,
}

impl CommandSet {
    pub fn new(starts_full: bool) -> Self {
        CommandSet { starts_full, ..CommandSet::default() }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.starts_full && self.rules.is_empty()
    }

    /// The commands that log in and out are always allowed.
    #[inline]
    pub fn allows(&self, command: &Command, request: &Arguments) -> bool {
        let is_first = |word: &[u8]| request.get(1).is_some_and(|it| it.eq_ignore_ascii_case(word));
        *self.allowed.get(command.id).unwrap_or(&self.starts_full)
            || command.flags.contains(Flags::NO_AUTH)
            || self.first_arguments.iter().any(|(id, word)| *id == command.id && is_first(word))
    }

    /// Applies `+subject` or `-subject`.
    pub fn apply(&mut self, allows: bool, subject: &[u8]) -> Result<(), RuleError> {
        let subject = subject.to_ascii_lowercase();
        if subject == b"@all" {
            *self = CommandSet::new(allows);
            return Ok(());
        }
        if let Some(category) = subject.strip_prefix(b"@").and_then(category) {
            let members = COMMANDS.iter().filter(|command| command.categories.contains(category));
            members.for_each(|command| self.set(command, allows));
        } else if let Some(command) = command_named(&subject) {
            self.set(command, allows);
        } else if !is_absent(&subject) {
            allows.then_some(()).ok_or(RuleError::UnknownName)?;
            self.allow_first_argument(&subject)?;
        }
        self.rules.retain(|rule| {
            !matches!(rule[1..].strip_prefix(subject.as_slice()), Some([] | [b'|', ..]))
        });
        self.rules.push([if allows { b"+" } else { b"-" }, subject.as_slice()].concat());
        Ok(())
    }

    fn set(&mut self, command: &Command, allows: bool) {
        self.allowed.resize(COMMANDS.len(), self.starts_full);
        self.allowed[command.id] = allows;
        command.subcommands.iter().for_each(|&id| self.allowed[id] = allows);
        self.first_arguments.retain(|(id, _)| *id != command.id);
    }

    fn allow_first_argument(&mut self, subject: &[u8]) -> Result<(), RuleError> {
        let bar = memchr::memrchr(b'|', subject).ok_or(RuleError::UnknownName)?;
        let command = command_named(&subject[..bar]).ok_or(RuleError::UnknownName)?;
        let entry = (command.id, Box::<[u8]>::from(&subject[bar + 1..]));
        if command.depth > 1 {
            return Err(RuleError::FirstArgumentOfSubcommand);
        } else if entry.1.is_empty() || !is_word(&entry.1) {
            return Err(RuleError::Syntax);
        } else if !command.subcommands.is_empty() {
            return Err(RuleError::UnknownName);
        } else if !self.first_arguments.contains(&entry) {
            self.first_arguments.push(entry);
        }
        Ok(())
    }

    pub fn rules(&self) -> Vec<Vec<u8>> {
        let start = if self.starts_full { b"+@all" } else { b"-@all" };
        [start.to_vec()].into_iter().chain(self.rules.iter().cloned()).collect()
    }
}

/// The category with this name, in any letter case.
pub fn category(name: &[u8]) -> Option<Categories> {
    Categories::from_name(&str::from_utf8(name).ok()?.to_ascii_uppercase())
}

fn is_absent(subject: &[u8]) -> bool {
    let name = subject.split(|byte| *byte == b'|').next().unwrap_or_default();
    is_word(subject) && ABSENT.split(' ').any(|absent| [name, subject].contains(&absent.as_bytes()))
}

/// Rules name commands as they were before any `rename-command`.
fn command_named(name: &[u8]) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name.as_bytes() == name)
}
