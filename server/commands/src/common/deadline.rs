//! The four ways in which a client gives a key's deadline.

use rondo_model::error::CacheError;
use rondo_resp::number::parse_i64;
use rondo_shard::keys::FreeReason;

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl Unit {
    pub const OPTIONS: &[(&str, Unit)] = &[
        ("EX", Unit::Seconds),
        ("PX", Unit::Milliseconds),
        ("EXAT", Unit::UnixSeconds),
        ("PXAT", Unit::UnixMilliseconds),
    ];

    fn length_ms(self) -> u64 {
        if matches!(self, Unit::Seconds | Unit::UnixSeconds) { 1000 } else { 1 }
    }

    fn base_ms(self, now_ms: u64) -> u64 {
        if matches!(self, Unit::Seconds | Unit::Milliseconds) { now_ms } else { 0 }
    }

    /// Converts a deadline to this unit, rounded to the nearest whole number.
    pub fn express(self, deadline_ms: u64, now_ms: u64) -> u64 {
        let span_ms = deadline_ms.saturating_sub(self.base_ms(now_ms));
        (span_ms + self.length_ms() / 2) / self.length_ms()
    }

    /// Like [`Unit::express`], but rounds up, as Redis does for the deadline of a hash field.
    pub fn express_rounding_up(self, deadline_ms: u64, now_ms: u64) -> u64 {
        deadline_ms.saturating_sub(self.base_ms(now_ms)).div_ceil(self.length_ms())
    }
}

/// A time argument that is not yet parsed, since commands differ in when they report a bad one.
#[derive(Clone, Copy)]
pub struct Time<'a> {
    pub unit: Unit,
    pub amount: &'a [u8],
}

impl Time<'_> {
    /// The deadline, for the commands that take any amount. One before 1970 gives 0.
    pub fn deadline_ms(self, cx: &Keys, args: &Args) -> Result<u64> {
        self.resolve(i64::MIN, cx, args)
    }

    /// The deadline, for the commands that take only a positive amount.
    pub fn positive_deadline_ms(self, cx: &Keys, args: &Args) -> Result<u64> {
        self.resolve(1, cx, args)
    }

    fn resolve(self, least: i64, cx: &Keys, args: &Args) -> Result<u64> {
        let amount = parse_i64(self.amount).ok_or(Error::NotInteger)?;
        let span_ms = amount.checked_mul(self.unit.length_ms() as i64).filter(|_| amount >= least);
        let base_ms = self.unit.base_ms(cx.now_ms());
        match span_ms.and_then(|span_ms| span_ms.checked_add_unsigned(base_ms)) {
            Some(deadline_ms) => Ok(deadline_ms.max(0) as u64),
            None => Err(Error::ExpireTime(args.command().name)),
        }
    }
}

/// Delays a deadline by a random time of at most `jitter` milliseconds.
pub fn jittered(cx: &mut Keys, args: &Args, deadline_ms: u64, jitter: &[u8]) -> Result<u64> {
    let most_ms = parse_i64(jitter).filter(|&most_ms| most_ms >= 0).ok_or(CacheError::Jitter)?;
    let latest_ms = most_ms.checked_add_unsigned(deadline_ms);
    let latest_ms = latest_ms.ok_or(Error::ExpireTime(args.command().name))?;
    Ok(cx.rng().u64(deadline_ms..=latest_ms as u64))
}

/// Whether a key that is given this deadline must be deleted at once.
pub fn has_passed(cx: &Keys, deadline_ms: u64) -> bool {
    let clock_ms = cx.expiry_clock_ms();
    clock_ms > 0 && deadline_ms <= clock_ms && cx.settings().may_expire(clock_ms)
}

/// Gives a key that exists its deadline, and propagates that as an absolute time.
pub fn expire_at(cx: &mut Keys, key: &[u8], deadline_ms: u64) {
    if has_passed(cx, deadline_ms) {
        return expire_now(cx, key);
    }
    cx.set_deadline(key, Some(deadline_ms));
    cx.effect(|effect| _ = effect.arg("PEXPIREAT").arg(key).integer(deadline_ms));
}

/// Removes a key whose new deadline has already passed.
pub fn expire_now(cx: &mut Keys, key: &[u8]) {
    if cx.remove(key, FreeReason::Expiry) {
        cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    }
}

/// Clears a key's deadline, and tells whether it had one.
pub fn persist(cx: &mut Keys, key: &[u8]) -> bool {
    let had_deadline = cx.existing(key).is_some_and(|entry| entry.deadline_ms().is_some());
    if had_deadline {
        cx.set_deadline(key, None);
        cx.effect(|effect| _ = effect.arg("PERSIST").arg(key));
    }
    had_deadline
}
