//! The options of `SET`, `MSETEX`, `GETEX` and `LEASE.SET`.

use rondo_shard::keys::Deadline;

use super::comparison::{CompareMode, Comparison};
use crate::common::deadline::{Time, Unit, jittered};
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptionsOf {
    Set,
    Msetex,
    Getex,
    LeaseSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StringOption {
    Exists(bool),
    Compare(CompareMode),
    Get,
    Time(Unit),
    Keep,
    Persist,
    Jitter,
}

#[derive(Default)]
pub struct Options<'a> {
    /// `XX` or `NX`.
    pub must_exist: Option<bool>,
    pub comparison: Option<Comparison<'a>>,
    pub gets: bool,
    /// The one option that is about the deadline, with its amount if it has one.
    lifetime: Option<(StringOption, &'a [u8])>,
    jitter: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, and its last value counts. As in Redis, `NX` or `XX` may follow
    /// a comparison but not come before one.
    #[inline(always)]
    pub fn parse(cx: &Keys, args: &mut Args<'a>, command: OptionsOf) -> Result<Self> {
        let mut options = Options::default();
        while !args.is_empty() {
            match StringOption::parse(args).filter(|word| word.belongs_to(command)) {
                // Another server propagates the last of several expiry options as `PXAT` and keep
                // the others, so a replay accepts any mix.
                Some(word) if options.admits(word) || cx.is_replayed() => {
                    options.add(word, args)?
                }
                _ => return Err(Error::Syntax),
            }
        }
        let has_time = matches!(options.lifetime, Some((StringOption::Time(_), _)));
        if options.jitter.is_some() && !has_time { Err(Error::Syntax) } else { Ok(options) }
    }

    /// The deadline that was asked for, if any was.
    #[inline(always)]
    pub fn deadline(&self, cx: &mut Keys, args: &Args) -> Result<Option<Deadline>> {
        let Some((word, amount)) = self.lifetime else { return Ok(None) };
        Ok(Some(match word {
            StringOption::Time(unit) => {
                let deadline_ms = Time { unit, amount }.positive_deadline_ms(cx, args)?;
                Deadline::AtMs(match self.jitter {
                    Some(jitter) => jittered(cx, args, deadline_ms, jitter)?,
                    None => deadline_ms,
                })
            }
            StringOption::Keep => Deadline::Keep,
            _ => Deadline::Never,
        }))
    }

    fn admits(&self, word: StringOption) -> bool {
        match word {
            StringOption::Get | StringOption::Jitter => true,
            StringOption::Exists(must_exist) => self.must_exist != Some(!must_exist),
            StringOption::Compare(mode) => {
                self.must_exist.is_none() && self.comparison.is_none_or(|old| old.mode == mode)
            }
            StringOption::Time(_) | StringOption::Keep | StringOption::Persist => {
                self.lifetime.is_none_or(|(old, _)| old == word)
            }
        }
    }

    fn add(&mut self, word: StringOption, args: &mut Args<'a>) -> Result<()> {
        match word {
            StringOption::Get => self.gets = true,
            StringOption::Jitter => self.jitter = Some(args.value()?),
            StringOption::Exists(must_exist) => self.must_exist = Some(must_exist),
            StringOption::Compare(mode) => {
                self.comparison = Some(Comparison { mode, operand: args.value()? })
            }
            StringOption::Time(_) => self.lifetime = Some((word, args.value()?)),
            StringOption::Keep | StringOption::Persist => self.lifetime = Some((word, b"")),
        }
        Ok(())
    }
}

impl StringOption {
    const PLAIN: &[(&str, StringOption)] = &[
        ("NX", StringOption::Exists(false)),
        ("XX", StringOption::Exists(true)),
        ("GET", StringOption::Get),
        ("KEEPTTL", StringOption::Keep),
        ("PERSIST", StringOption::Persist),
        ("JITTER", StringOption::Jitter),
    ];

    fn parse(args: &mut Args) -> Option<StringOption> {
        args.choice(Unit::OPTIONS)
            .map(StringOption::Time)
            .or_else(|| args.choice(StringOption::PLAIN))
            .or_else(|| args.choice(CompareMode::OPTIONS).map(StringOption::Compare))
    }

    fn belongs_to(self, command: OptionsOf) -> bool {
        match self {
            StringOption::Time(_) => true,
            StringOption::Exists(_) | StringOption::Keep => {
                matches!(command, OptionsOf::Set | OptionsOf::Msetex)
            }
            StringOption::Jitter => command != OptionsOf::Msetex,
            StringOption::Compare(_) | StringOption::Get => command == OptionsOf::Set,
            StringOption::Persist => command == OptionsOf::Getex,
        }
    }
}
