//! Adding members and changing scores.

use rondo_model::error::SortedSetError;
use rondo_resp::number::DoubleText;
use rondo_store::SortedSet;
use rondo_store::sorted_set::Entry;
use smallvec::SmallVec;

use super::portable::{is_portable, parse_score};
use super::{event, reply_score};
use crate::prelude::*;

bitflags::bitflags! {
    /// The options of `ZADD`. Each flag's name is the word that is parsed and propagated.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct AddOptions: u8 {
        const NX = 1 << 0;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl AddOptions {
    /// Takes the leading arguments that name any of these options.
    #[inline]
    pub fn take(self, args: &mut Args) -> AddOptions {
        let mut given = AddOptions::empty();
        while args.peek().and_then(<[u8]>::first).is_some_and(u8::is_ascii_alphabetic)
            && let Some((_, option)) = self.iter_names().find(|(name, _)| args.flag(name))
        {
            given |= option;
        }
        given
    }

    fn check(self, entry_count: usize) -> Result<()> {
        let error = if self.contains(Self::NX | Self::XX) {
            SortedSetError::NewAndExisting
        } else if (self & (Self::NX | Self::GT | Self::LT)).bits().count_ones() > 1 {
            SortedSetError::Comparisons
        } else if self.contains(Self::INCR) && entry_count > 1 {
            SortedSetError::SeveralIncrements
        } else {
            return Ok(());
        };
        Err(error.into())
    }

    /// The score that a member is to get, if any.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.contains(Self::XX)).then_some(given) };
        let new = if self.contains(Self::INCR) { old + given } else { given };
        let is_refused = self.contains(Self::NX)
            || self.contains(Self::GT) && new <= old
            || self.contains(Self::LT) && new >= old;
        (!is_refused).then_some(new)
    }
}

pub fn zadd(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    parse_and_add(cx, args, reply, AddOptions::empty())
}

pub fn zincrby(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    parse_and_add(cx, args, reply, AddOptions::INCR)
}

#[inline]
fn parse_and_add(
    cx: &mut Keys,
    args: &mut Args,
    reply: &mut Reply,
    implied: AddOptions,
) -> Result<()> {
    let (key, options) = (args.key(), AddOptions::all().take(args) | implied);
    let pairs = args.pairs().ok().filter(|pairs| pairs.len() > 0).ok_or(Error::Syntax)?;
    options.check(pairs.len())?;
    let mut entries = SmallVec::<[Entry; 8]>::with_capacity(pairs.len());
    for (score, member) in pairs.clone() {
        entries.push((member, parse_score(score, cx.is_replayed()).ok_or(Error::NotFloat)?));
    }
    let has_changed = add_all(cx, key, &entries, options, reply)?;
    if has_changed && !pairs.clone().all(|(score, _)| is_portable(score)) {
        propagate(cx, key, &entries, options);
    }
    Ok(())
}

/// Propagates a `ZADD` with its scores in decimal.
pub fn propagate(cx: &mut Keys, key: &[u8], entries: &[Entry], options: AddOptions) {
    cx.effect(|effect| {
        effect.arg("ZADD").arg(key).args(options.iter_names().map(|(name, _)| name));
        for (member, score) in entries {
            effect.arg(DoubleText::new(*score)).arg(member);
        }
    });
}

/// Does the work of `ZADD`, and tells whether anything has changed.
#[inline]
pub fn add_all(
    cx: &mut Keys,
    key: &[u8],
    entries: &[Entry],
    options: AddOptions,
    reply: &mut Reply,
) -> Result<bool> {
    let limits = cx.limits();
    let mut set = cx.write_or_create::<SortedSet>(key)?;
    set.reserve(entries.len(), &limits);
    let (mut added_count, mut changed_count, mut score) = (0_usize, 0_usize, None);
    for &(member, given) in entries {
        let (old, new) = set.update(member, &limits, |old| {
            score = options.decide(old, given);
            score.filter(|score| !score.is_nan())
        });
        added_count += usize::from(old.is_none() && new.is_some());
        changed_count += usize::from(new.is_some() && new != old);
    }
    // Only `INCR` can give NaN, and it allows just one member, so nothing has changed yet.
    if score.is_some_and(f64::is_nan) {
        return Err(SortedSetError::NotANumber.into());
    }

    let is_increment = options.contains(AddOptions::INCR);
    if changed_count > 0 {
        set.changed_by(event(if is_increment { "zincr" } else { "zadd" }), changed_count);
    }
    if is_increment {
        reply_score(score, reply);
    } else {
        reply.integer(if options.contains(AddOptions::CH) { changed_count } else { added_count });
    }
    Ok(changed_count > 0)
}
