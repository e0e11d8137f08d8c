//! Setting and reading deadlines.

use rondo_model::error::{GenericError, Quoted};

use crate::common::deadline::{self, Time, Unit};
use crate::prelude::*;

const NO_DEADLINE: i64 = -1;
const NO_KEY: i64 = -2;

bitflags::bitflags! {
    /// The options of `EXPIRE` and `HEXPIRE` that decide whether a deadline is replaced.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Conditions: u8 {
        const NX = 1;
        const XX = 2;
        const GT = 4;
        const LT = 8;
    }
}

impl Conditions {
    pub const WORDS: [(&str, Self); 4] =
        [("NX", Self::NX), ("XX", Self::XX), ("GT", Self::GT), ("LT", Self::LT)];

    /// Reads the conditions and the value of `JITTER`, which may come before or after any of them.
    fn parse<'a>(args: &mut Args<'a>) -> Result<(Self, Option<&'a [u8]>)> {
        let take =
            |args: &mut Args| std::iter::from_fn(|| args.choice(&Self::WORDS)).collect::<Self>();
        let leading = take(args);
        let jitter = args.flag("JITTER").then(|| args.value()).transpose()?;
        let all = leading | take(args);
        let error = match args.peek() {
            Some(word) => GenericError::UnsupportedOption(Quoted::whole(word)),
            None if all.contains(Self::NX) && all.intersects(!Self::NX) => {
                GenericError::NxWithOthers
            }
            None if all.contains(Self::GT | Self::LT) => GenericError::GtWithLt,
            None => return Ok((all, jitter)),
        };
        Err(error.into())
    }

    /// A key with no deadline counts as having an infinite one.
    pub fn allow(self, old_ms: Option<u64>, new_ms: u64) -> bool {
        let mut met = if old_ms.is_some() { Self::XX } else { Self::NX };
        met.set(Self::GT, old_ms.is_some_and(|old_ms| new_ms > old_ms));
        met.set(Self::LT, old_ms.is_none_or(|old_ms| new_ms < old_ms));
        met.contains(self)
    }
}

pub fn set(cx: &mut Keys, args: &mut Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let (key, time) = (args.key(), Time { unit, amount: args.bytes() });
    let (conditions, jitter) = Conditions::parse(args)?;
    let mut deadline_ms = time.deadline_ms(cx, args)?;
    if let Some(jitter) = jitter {
        deadline_ms = deadline::jittered(cx, args, deadline_ms, jitter)?;
    }
    let is_allowed =
        cx.existing(key).is_some_and(|entry| conditions.allow(entry.deadline_ms(), deadline_ms));
    if is_allowed {
        deadline::expire_at(cx, key, deadline_ms);
    }
    reply.integer(is_allowed);
    Ok(())
}

pub fn persist(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(deadline::persist(cx, args.key()));
    Ok(())
}

pub fn read(cx: &mut Keys, args: &mut Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    match cx.peek(args.key()).map(|entry| entry.deadline_ms()) {
        Some(Some(deadline_ms)) => reply.integer(unit.express(deadline_ms, cx.now_ms())),
        Some(None) => reply.integer(NO_DEADLINE),
        None => reply.integer(NO_KEY),
    }
    Ok(())
}
