//! `INCREX`: adding to a counter within bounds, and setting its deadline in the same step.

use std::fmt::Display;

use rondo_model::error::StringError;
use rondo_resp::number::{LongDouble, parse_i64};
use rondo_shard::keys::Deadline;
use rondo_store::Contents;

use super::number::{INCRBY, INCRBYFLOAT, parse_with};
use super::set::propagate;
use crate::common::deadline::{self, Time, Unit};
use crate::prelude::*;

/// The two kinds of number that a counter may hold.
trait Number: Copy + PartialOrd + Display + From<i64> {
    const EVENT: Event;
    /// Completes the error message for an increment that the type cannot hold.
    const EXCESS: &str;

    fn extremes() -> (Self, Self);
    fn parse_argument(text: &[u8], name: &'static str) -> Result<Self>;
    fn parse_stored(text: rondo_store::Text) -> Result<Self>;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn reply(self, reply: &mut Reply);
}

impl Number for i64 {
    const EVENT: Event = INCRBY;
    const EXCESS: &str = "overflow";

    fn extremes() -> (i64, i64) {
        (i64::MIN, i64::MAX)
    }

    fn parse_argument(text: &[u8], name: &'static str) -> Result<i64> {
        Ok(parse_i64(text).ok_or(StringError::NotInteger(name))?)
    }

    fn parse_stored(text: rondo_store::Text) -> Result<i64> {
        parse_with(parse_i64, text).ok_or(Error::NotInteger)
    }

    fn plus(self, other: i64) -> Option<i64> {
        self.checked_add(other)
    }

    fn minus(self, other: i64) -> Option<i64> {
        self.checked_sub(other)
    }

    fn reply(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const EVENT: Event = INCRBYFLOAT;
    const EXCESS: &str = "be Infinity";

    fn extremes() -> (Self, Self) {
        (-LongDouble::largest(), LongDouble::largest())
    }

    fn parse_argument(text: &[u8], name: &'static str) -> Result<Self> {
        Ok(LongDouble::parse(text).ok_or(StringError::NotFloat(name))?)
    }

    fn parse_stored(text: rondo_store::Text) -> Result<Self> {
        let value = parse_with(LongDouble::parse, text).ok_or(Error::NotFloat)?;
        if value.is_finite() { Ok(value) } else { Err(StringError::InfiniteValue.into()) }
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.plus(-other)
    }

    fn reply(self, reply: &mut Reply) {
        reply.double_text(self.to_string());
    }
}

#[derive(Default)]
struct Options<'a> {
    integer: Option<i64>,
    float: Option<LongDouble>,
    lower_bound: Option<&'a [u8]>,
    upper_bound: Option<&'a [u8]>,
    saturates: bool,
    time: Option<Time<'a>>,
    persists: bool,
    /// `ENX` sets the deadline only if the key has none.
    keeps_deadline: bool,
}

impl<'a> Options<'a> {
    /// No option may come twice.
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        let mut options = Options::default();
        while !args.is_empty() {
            let has_value = args.len() > 1;
            let takes_increment = has_value && options.integer.is_none() && options.float.is_none();
            let takes_lifetime = options.time.is_none() && !options.persists;
            if takes_increment && args.flag("BYINT") {
                options.integer = Some(i64::parse_argument(args.bytes(), "Increment")?);
            } else if takes_increment && args.flag("BYFLOAT") {
                let float = LongDouble::parse_argument(args.bytes(), "Increment")?;
                if !float.is_finite() {
                    return Err(StringError::InfiniteIncrement.into());
                }
                options.float = Some(float);
            } else if has_value && options.lower_bound.is_none() && args.flag("LBOUND") {
                options.lower_bound = args.optional();
            } else if has_value && options.upper_bound.is_none() && args.flag("UBOUND") {
                options.upper_bound = args.optional();
            } else if !options.saturates && args.flag("SATURATE") {
                options.saturates = true;
            } else if !options.keeps_deadline && !options.persists && args.flag("ENX") {
                options.keeps_deadline = true;
            } else if takes_lifetime && !options.keeps_deadline && args.flag("PERSIST") {
                options.persists = true;
            } else {
                let unit = args.choice(Unit::OPTIONS).filter(|_| takes_lifetime);
                options.time =
                    Some(Time { unit: unit.ok_or(Error::Syntax)?, amount: args.value()? });
            }
        }
        Ok(options)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N)> {
        let (least, most) = N::extremes();
        let least = self.lower_bound.map_or(Ok(least), |text| N::parse_argument(text, "LBOUND"))?;
        let most = self.upper_bound.map_or(Ok(most), |text| N::parse_argument(text, "UBOUND"))?;
        if least > most { Err(StringError::BoundsReversed.into()) } else { Ok((least, most)) }
    }
}

pub fn increx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, options) = (args.key(), Options::parse(args)?);
    match options.float {
        Some(increment) => add(cx, args, key, increment, &options, reply),
        None => add(cx, args, key, options.integer.unwrap_or(1), &options, reply),
    }
}

/// Replies with the counter's value, and with how much was really added.
fn add<N: Number>(
    cx: &mut Keys,
    args: &Args,
    key: &[u8],
    increment: N,
    options: &Options,
    reply: &mut Reply,
) -> Result<()> {
    let ((least, most), zero) = (options.bounds::<N>()?, N::from(0));
    if options.keeps_deadline && options.time.is_none() {
        return Err(StringError::ConditionWithoutDeadline.into());
    }
    let deadline_ms = options.time.map(|time| time.positive_deadline_ms(cx, args)).transpose()?;
    let entry = cx.existing(key);
    let had_deadline = entry.is_some_and(|entry| entry.deadline_ms().is_some());
    let old = entry.map_or(Ok(zero), |it| N::parse_stored(it.text().ok_or(Error::WrongType)?))?;
    reply.array(2);
    let new = match old.plus(increment) {
        Some(sum) if least <= sum && sum <= most => sum,
        _ if !options.saturates => {
            [old, zero].into_iter().for_each(|number| number.reply(reply));
            return Ok(());
        }
        sum if sum.map_or(increment > zero, |sum| sum > most) => most,
        _ => least,
    };
    let applied = new.minus(old).ok_or(StringError::AppliedIncrement(N::EXCESS))?;
    [new, applied].into_iter().for_each(|number| number.reply(reply));
    let deadline = match deadline_ms.filter(|_| !(options.keeps_deadline && had_deadline)) {
        Some(deadline_ms) => Deadline::AtMs(deadline_ms),
        None if options.persists && had_deadline => Deadline::Never,
        None => Deadline::Keep,
    };
    store(cx, key, new.to_string().as_bytes(), deadline, N::EVENT);
    Ok(())
}

fn store(cx: &mut Keys, key: &[u8], text: &[u8], deadline: Deadline, event: Event) {
    if matches!(deadline, Deadline::AtMs(deadline_ms) if deadline::has_passed(cx, deadline_ms)) {
        return deadline::expire_now(cx, key);
    }
    cx.put(key, Contents::Bytes(text), deadline, event);
    match deadline {
        Deadline::AtMs(_) => cx.notify(key, Event::EXPIRE),
        Deadline::Never => cx.notify(key, Event::PERSIST),
        Deadline::Keep => {}
    }
    propagate(cx, key, text.into(), deadline);
}
