//! The options of `SET`, `MSETEX`, `GETEX` and `LEASE.SET`.

use rondo_shard::keys::Deadline;

use super::comparison::{Comparison, Test};
use crate::common::deadline::{Time, Unit, jittered};
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Set,
    Msetex,
    Getex,
    Fill,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Exists(bool),
    Compare(Test),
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
    lifetime: Option<(Word, &'a [u8])>,
    jitter: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, and its last value counts. As in Redis, `NX` or `XX` may follow
    /// a comparison but not come before one.
    pub fn parse(cx: &Keys, args: &mut Args<'a>, dialect: Dialect) -> Result<Self> {
        let mut options = Options::default();
        while !args.is_empty() {
            match Word::parse(args).filter(|word| word.belongs_to(dialect)) {
                // A peer turns the last of several times into `PXAT`, and leaves the others in.
                Some(word) if options.admits(word) || cx.is_replayed() => {
                    options.add(word, args)?
                }
                _ => return Err(Error::Syntax),
            }
        }
        let has_time = matches!(options.lifetime, Some((Word::Time(_), _)));
        if options.jitter.is_some() && !has_time { Err(Error::Syntax) } else { Ok(options) }
    }

    /// The deadline that was asked for, if any was.
    pub fn deadline(&self, cx: &mut Keys, args: &Args) -> Result<Option<Deadline>> {
        let Some((word, amount)) = self.lifetime else { return Ok(None) };
        Ok(Some(match word {
            Word::Time(unit) => {
                let deadline_ms = Time { unit, amount }.positive_deadline_ms(cx, args)?;
                Deadline::AtMs(match self.jitter {
                    Some(jitter) => jittered(cx, args, deadline_ms, jitter)?,
                    None => deadline_ms,
                })
            }
            Word::Keep => Deadline::Keep,
            _ => Deadline::Never,
        }))
    }

    fn admits(&self, word: Word) -> bool {
        match word {
            Word::Get | Word::Jitter => true,
            Word::Exists(must_exist) => self.must_exist != Some(!must_exist),
            Word::Compare(test) => {
                self.must_exist.is_none() && self.comparison.is_none_or(|old| old.test == test)
            }
            Word::Time(_) | Word::Keep | Word::Persist => {
                self.lifetime.is_none_or(|(old, _)| old == word)
            }
        }
    }

    fn add(&mut self, word: Word, args: &mut Args<'a>) -> Result<()> {
        match word {
            Word::Get => self.gets = true,
            Word::Jitter => self.jitter = Some(args.value()?),
            Word::Exists(must_exist) => self.must_exist = Some(must_exist),
            Word::Compare(test) => {
                self.comparison = Some(Comparison { test, operand: args.value()? })
            }
            Word::Time(_) => self.lifetime = Some((word, args.value()?)),
            Word::Keep | Word::Persist => self.lifetime = Some((word, b"")),
        }
        Ok(())
    }
}

impl Word {
    const PLAIN: &[(&str, Word)] = &[
        ("NX", Word::Exists(false)),
        ("XX", Word::Exists(true)),
        ("GET", Word::Get),
        ("KEEPTTL", Word::Keep),
        ("PERSIST", Word::Persist),
        ("JITTER", Word::Jitter),
    ];

    fn parse(args: &mut Args) -> Option<Word> {
        args.choice(Unit::OPTIONS)
            .map(Word::Time)
            .or_else(|| args.choice(Word::PLAIN))
            .or_else(|| args.choice(Test::OPTIONS).map(Word::Compare))
    }

    fn belongs_to(self, dialect: Dialect) -> bool {
        match self {
            Word::Time(_) => true,
            Word::Exists(_) | Word::Keep => matches!(dialect, Dialect::Set | Dialect::Msetex),
            Word::Jitter => dialect != Dialect::Msetex,
            Word::Compare(_) | Word::Get => dialect == Dialect::Set,
            Word::Persist => dialect == Dialect::Getex,
        }
    }
}
