//! One set of commands, keys and channels. A request passes if one selector allows all of it.

use rondo_model::error::Reason;

use super::SelectorDenial;
use super::command_set::CommandSet;
use super::pattern::{Pattern, Rights};
use crate::prelude::*;

/// The channels that a new selector allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    None,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    commands: CommandSet,
    /// `None` allows all.
    keys: Option<Vec<(Pattern, Rights)>>,
    /// `None` allows all.
    channels: Option<Vec<Pattern>>,
}

impl Selector {
    pub(crate) fn new(channels: Channels) -> Self {
        let channels = (channels == Channels::None).then(Vec::new);
        Selector { commands: CommandSet::new(false), keys: Some(Vec::new()), channels }
    }

    pub(crate) fn full() -> Self {
        Selector { commands: CommandSet::new(true), keys: None, channels: None }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.keys.is_none() && self.channels.is_none() && self.commands.is_full()
    }

    pub(crate) fn apply(&mut self, rule: &[u8]) -> Result<(), RuleError> {
        match (rule.to_ascii_lowercase().as_slice(), rule) {
            (b"allkeys" | b"~*", _) => self.keys = None,
            (b"resetkeys", _) => self.keys = Some(Vec::new()),
            (b"allchannels" | b"&*", _) => self.channels = None,
            (b"resetchannels", _) => self.channels = Some(Vec::new()),
            (b"allcommands", _) => self.commands = CommandSet::new(true),
            (b"nocommands", _) => self.commands = CommandSet::new(false),
            (_, [b'+', subject @ ..]) => self.commands.apply(true, subject)?,
            (_, [b'-', subject @ ..]) => self.commands.apply(false, subject)?,
            (_, [b'~', pattern @ ..]) => self.allow_keys(b"RW", pattern)?,
            (_, [b'%', rest @ ..]) => {
                let mut halves = rest.splitn(2, |byte| *byte == b'~');
                let mut half = || halves.next().unwrap_or_default();
                self.allow_keys(half(), half())?;
            }
            (_, [b'&', pattern @ ..]) => self.allow_channels(pattern)?,
            _ => return Err(RuleError::Syntax),
        }
        Ok(())
    }

    fn allow_keys(&mut self, letters: &[u8], pattern: &[u8]) -> Result<(), RuleError> {
        let keys = self.keys.as_mut().ok_or(RuleError::AfterAllKeys)?;
        let (rights, pattern) = (Rights::parse(letters)?, Pattern::parse(pattern)?);
        match keys.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, known)) => *known |= rights,
            None => keys.push((pattern, rights)),
        }
        // These rights print as `~*`, and a file with another pattern after `~*` would not load.
        if self.allows_all_keys(Rights::all()) {
            self.keys = None;
        }
        Ok(())
    }

    fn allow_channels(&mut self, pattern: &[u8]) -> Result<(), RuleError> {
        let channels = self.channels.as_mut().ok_or(RuleError::AfterAllChannels)?;
        let pattern = Pattern::parse(pattern)?;
        if !channels.contains(&pattern) {
            channels.push(pattern);
        }
        Ok(())
    }

    /// Finds the first thing in a whole request that is not allowed.
    #[inline]
    pub(crate) fn check<'a>(
        &self,
        command: &'static Command,
        request: &Arguments<'a>,
    ) -> Result<(), SelectorDenial<'a>> {
        if !self.commands.allows(command, request) {
            let object = command.name.as_bytes();
            return Err(SelectorDenial { reason: Reason::Command, place: 0, object });
        }
        self.check_keys(command, request)?;
        if command.flags.contains(Flags::PUBSUB) {
            self.check_channels(command, request)?;
        }
        Ok(())
    }

    #[inline]
    fn check_keys<'a>(
        &self,
        command: &Command,
        request: &Arguments<'a>,
    ) -> Result<(), SelectorDenial<'a>> {
        let Some(patterns) = &self.keys else { return Ok(()) };
        let allows = |key: &[u8], needed: Rights| covers(patterns, key, needed);
        // The usual case needs no look at the specifications, nor at the command's options.
        let only_key = command.first_key.filter(|_| command.is_plain);
        if only_key.and_then(|at| request.get(at)).is_some_and(|key| allows(key, Rights::all())) {
            return Ok(());
        }
        let (mut place, mut verdict) = (0, Ok(()));
        command.for_each_key_use(request.clone(), |object, flags| {
            if verdict.is_ok() && !allows(object, Rights::needed_for(flags)) {
                verdict = Err(SelectorDenial { reason: Reason::Key, place, object });
            }
            place += 1;
        });
        verdict
    }

    /// Leaving a channel is always allowed.
    fn check_channels<'a>(
        &self,
        command: &Command,
        request: &Arguments<'a>,
    ) -> Result<(), SelectorDenial<'a>> {
        let (count, is_pattern) = match command.name {
            "publish" | "spublish" => (1, false),
            "subscribe" | "ssubscribe" => (usize::MAX, false),
            "psubscribe" => (usize::MAX, true),
            _ => return Ok(()),
        };
        let mut names = request.clone().skip(1).take(count).enumerate();
        match names.find(|(_, name)| !self.allows_channel(name, is_pattern)) {
            Some((place, object)) => Err(SelectorDenial { reason: Reason::Channel, place, object }),
            None => Ok(()),
        }
    }

    /// A subscriber's pattern must be one of the allowed ones, letter for letter.
    pub(crate) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |pattern: &Pattern| {
            if is_pattern { pattern.text() == name } else { pattern.matches(name) }
        };
        self.channels.as_ref().is_none_or(|patterns| patterns.iter().any(allows))
    }

    pub(super) fn allows_key(&self, key: &[u8], needed: Rights) -> bool {
        self.keys.as_ref().is_none_or(|patterns| covers(patterns, key, needed))
    }

    pub(super) fn allows_all_keys(&self, needed: Rights) -> bool {
        self.keys.as_ref().is_none_or(|keys| {
            keys.iter().any(|(pattern, rights)| rights.contains(needed) && pattern.text() == b"*")
        })
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        self.commands.rules()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let Some(keys) = &self.keys else { return vec![b"~*".to_vec()] };
        keys.iter().map(|(pattern, rights)| [rights.sign(), pattern.text()].concat()).collect()
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let Some(channels) = &self.channels else { return vec![b"&*".to_vec()] };
        channels.iter().map(|pattern| [b"&", pattern.text()].concat()).collect()
    }

    /// The rules that make a new selector equal to this one, whatever `acl-pubsub-default` is.
    pub(crate) fn rules(&self) -> Vec<Vec<u8>> {
        let reset = Vec::from_iter(self.channels.is_some().then(|| b"resetchannels".to_vec()));
        [self.key_rules(), reset, self.channel_rules(), self.command_rules()].concat()
    }
}

#[inline]
fn covers(patterns: &[(Pattern, Rights)], key: &[u8], needed: Rights) -> bool {
    patterns.iter().any(|(pattern, rights)| rights.contains(needed) && pattern.matches(key))
}
