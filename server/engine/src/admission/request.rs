//! What the rules of admission can ask about a command, and the mask that their questions give.

use std::cell::Cell;

use crate::prelude::*;

/// A command and its whole request, name included.
type Call<'a> = (&'static Command, Arguments<'a>);

/// What the rules are applied to: a real request, or the probe that makes a [`Mask`].
pub(crate) trait AdmissionInput {
    /// Whether it has any of `flags`.
    fn has(&self, flags: Flags) -> bool;

    fn lacks(&self, flag: Flags) -> bool;

    /// True for a real request. A rule for all commands asks this, so that the mask catches them
    /// all.
    fn is_any(&self) -> bool {
        self.whole().is_some()
    }

    fn whole(&self) -> Option<(&'static Command, &Arguments<'_>)>;

    fn for_user_check(&self) -> Option<(&'static Command, &Arguments<'_>)> {
        self.whole()
    }

    fn name(&self) -> &'static str {
        self.whole().map_or("", |(command, _)| command.name)
    }

    /// What it runs: itself, or for `EXEC` the queue.
    fn calls(&self) -> impl Iterator<Item = Call<'_>>;

    /// Its flags, unless its slot is already known to be served here.
    fn unsettled_flags(&self) -> Option<Flags>;
}

pub(crate) struct Request<'a> {
    pub command: &'static Command,
    pub arguments: Arguments<'a>,
    /// The effective flags: a script's follow its shebang, and those of `EXEC` its queue.
    pub flags: Flags,
    /// The queue of an `EXEC`, where a rule needs its keys.
    pub queue: Option<&'a [Call<'a>]>,
    pub is_settled: bool,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(command: &'static Command, arguments: Arguments<'a>, flags: Flags) -> Self {
        Request { command, arguments, flags, queue: None, is_settled: false }
    }
}

impl AdmissionInput for Request<'_> {
    #[inline]
    fn has(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    #[inline]
    fn lacks(&self, flag: Flags) -> bool {
        !self.flags.contains(flag)
    }

    #[inline]
    fn whole(&self) -> Option<(&'static Command, &Arguments<'_>)> {
        Some((self.command, &self.arguments))
    }

    fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        let own = self.queue.is_none().then(|| (self.command, self.arguments.clone()));
        self.queue.unwrap_or_default().iter().cloned().chain(own)
    }

    #[inline]
    fn unsettled_flags(&self) -> Option<Flags> {
        (!self.is_settled).then_some(self.flags)
    }
}

/// The commands that some rule may refuse or postpone in the present state.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mask {
    flags: Flags,
    catches_all: bool,
    /// The user's rules have to be checked for every command.
    checks_user: bool,
}

impl Mask {
    /// `apply_rules` gets a request that no rule applies to, which records each flag that is
    /// tested.
    #[inline]
    pub(super) fn probe(apply_rules: impl FnOnce(&Probe)) -> Mask {
        let probe = Probe::default();
        apply_rules(&probe);
        probe.0.get()
    }

    #[inline]
    pub fn catches(self, flags: Flags) -> bool {
        self.checks_user || !self.leaves_to_user(flags)
    }

    /// Whether nothing but the user's rules can stop such a command.
    #[inline]
    pub fn leaves_to_user(self, flags: Flags) -> bool {
        !(self.catches_all || self.flags.intersects(flags))
    }
}

#[derive(Default)]
pub(super) struct Probe(Cell<Mask>);

impl Probe {
    /// Records a test that may apply to a command whatever flags it has.
    #[inline]
    fn catch_all(&self) {
        self.0.update(|mask| Mask { catches_all: true, ..mask });
    }
}

impl AdmissionInput for Probe {
    #[inline]
    fn has(&self, flags: Flags) -> bool {
        self.0.update(|mask| Mask { flags: mask.flags | flags, ..mask });
        false
    }

    #[inline]
    fn lacks(&self, _: Flags) -> bool {
        self.catch_all();
        false
    }

    #[inline]
    fn whole(&self) -> Option<(&'static Command, &Arguments<'_>)> {
        self.catch_all();
        None
    }

    #[inline]
    fn for_user_check(&self) -> Option<(&'static Command, &Arguments<'_>)> {
        self.0.update(|mask| Mask { checks_user: true, ..mask });
        None
    }

    #[inline]
    fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.catch_all();
        std::iter::empty()
    }

    #[inline]
    fn unsettled_flags(&self) -> Option<Flags> {
        None
    }
}
