//! The arguments of the commands that take `FIELDS numfields field...`.

use rondo_model::error::{HashError, Quoted};
use rondo_resp::Arguments;
use rondo_resp::number::parse_i64;

use crate::common::deadline::{Time, Unit};
use crate::generic::Conditions;
use crate::prelude::*;

/// The latest deadline that Redis gives a field, and so the latest that its files can hold.
const MAX_DEADLINE_MS: u64 = (1 << 46) - 1;

/// Reads the fields of a command that has no options.
pub fn only_fields<'a>(args: &mut Args<'a>) -> Result<Arguments<'a>> {
    if !args.flag("FIELDS") {
        return Err(HashError::MisplacedFields.into());
    }
    match args.integer_or(HashError::CountNotPositive)? {
        0 => Err(HashError::CountNotPositive.into()),
        count if args.len() == count => Ok(args.rest()),
        _ => Err(HashError::CountMismatch.into()),
    }
}

/// What follows the key of the `HEXPIRE` commands.
pub struct ExpireOptions<'a> {
    pub deadline_ms: u64,
    pub conditions: Conditions,
    pub names: Arguments<'a>,
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(cx: &Keys, args: &mut Args<'a>, unit: Unit) -> Result<Self> {
        let deadline_ms = deadline_ms(cx, args, unit)?;
        let (mut names, mut conditions, mut has_conflict) = (None, Conditions::empty(), false);
        while !args.is_empty() {
            if take_keyword(args, &names)? {
                if args.len() < 2 {
                    return Err(HashError::EmptyFields.into());
                }
                names = Some(counted(cx, args, 1, HashError::CountNotAboveZero)?);
            } else if let Some(new) = args.choice(&Conditions::WORDS) {
                // Valkey allows several conditions, which must all hold, so a replay accepts them.
                has_conflict |= !conditions.is_empty() && conditions != new && !cx.is_replayed();
                conditions |= new;
            } else {
                return Err(unknown_argument(args));
            }
        }
        let names = names.ok_or(HashError::MissingFields)?;
        if has_conflict {
            return Err(HashError::SeveralConditions.into());
        }
        Ok(ExpireOptions { deadline_ms, conditions, names })
    }
}

/// What follows the key of `HGETEX` or `HSETEX`.
#[derive(Default)]
pub struct FieldOptions<'a> {
    pub deadline_ms: Option<u64>,
    /// `PERSIST` or `KEEPTTL`, whichever the command takes in place of a deadline.
    pub has_alternative: bool,
    /// This is `Some(true)` for `FXX` and `Some(false)` for `FNX`.
    pub presence: Option<bool>,
    /// The names, for `HSETEX` each with its value.
    pub fields: Arguments<'a>,
}

impl<'a> FieldOptions<'a> {
    pub fn parse_get(cx: &Keys, args: &mut Args<'a>) -> Result<Self> {
        FieldOptions::parse(cx, args, 1, "PERSIST", &[])
    }

    pub fn parse_set(cx: &Keys, args: &mut Args<'a>) -> Result<Self> {
        FieldOptions::parse(cx, args, 2, "KEEPTTL", &[("FXX", true), ("FNX", false)])
    }

    fn parse(
        cx: &Keys,
        args: &mut Args<'a>,
        stride: usize,
        alternative: &'static str,
        presences: &[(&str, bool)],
    ) -> Result<Self> {
        let (mut options, mut fields) = (FieldOptions::default(), None);
        while !args.is_empty() {
            if take_keyword(args, &fields)? {
                fields = Some(counted(cx, args, stride, HashError::CountInvalid)?);
            } else if let Some(presence) = args.choice(presences) {
                if options.presence.replace(presence).is_some() && !cx.is_replayed() {
                    return Err(HashError::SeveralPresences.into());
                }
            } else {
                options.parse_lifetime(cx, args, alternative)?;
            }
        }
        Ok(FieldOptions { fields: fields.ok_or(HashError::MissingFields)?, ..options })
    }

    fn parse_lifetime(
        &mut self,
        cx: &Keys,
        args: &mut Args,
        alternative: &'static str,
    ) -> Result<()> {
        let unit = args.choice(Unit::OPTIONS);
        if unit.is_none() && !args.flag(alternative) {
            return Err(unknown_argument(args));
        }
        // Valkey lets these options be repeated and uses the last, so a replay does too.
        if (self.has_alternative || self.deadline_ms.is_some()) && !cx.is_replayed() {
            return Err(HashError::SeveralLifetimes(alternative).into());
        }
        self.deadline_ms = unit.map(|unit| deadline_ms(cx, args, unit)).transpose()?;
        self.has_alternative = unit.is_none();
        Ok(())
    }
}

fn deadline_ms(cx: &Keys, args: &mut Args, unit: Unit) -> Result<u64> {
    let amount = args.optional().ok_or(HashError::MissingTime)?;
    if parse_i64(amount).is_some_and(i64::is_negative) {
        return Err(HashError::NegativeTime.into());
    }
    match (Time { unit, amount }).deadline_ms(cx, args)? {
        deadline_ms @ ..=MAX_DEADLINE_MS => Ok(deadline_ms),
        // Valkey has no upper bound, so a replay accepts any deadline.
        deadline_ms if cx.is_replayed() => Ok(deadline_ms),
        _ => Err(Error::ExpireTime(args.command().name)),
    }
}

/// Takes the word `FIELDS` if it is next. It may stand among the options, but only once.
fn take_keyword(args: &mut Args, earlier: &Option<Arguments>) -> Result<bool> {
    let is_next = args.flag("FIELDS");
    if is_next && earlier.is_some() {
        return Err(HashError::RepeatedFields.into());
    }
    Ok(is_next)
}

/// Reads a count, and `stride` arguments for each.
fn counted<'a>(
    cx: &Keys,
    args: &mut Args<'a>,
    stride: usize,
    bad_count: HashError,
) -> Result<Arguments<'a>> {
    let count = args.optional().ok_or_else(|| args.wrong_arity())?;
    // Valkey doubles the count of `HSETEX` before checking it, which drops the sign bit. It then
    // propagates the negative count, so a replay ignores that bit too.
    let mask = if cx.is_replayed() { i64::MAX } else { -1 };
    let count = parse_i64(count)
        .map(|count| count & mask)
        .filter(|count| (1..=i32::MAX.into()).contains(count));
    let len = count.ok_or(bad_count)? as usize * stride;
    if len > args.len() {
        return Err(HashError::TooFewFields.into());
    }
    Ok(args.split(len))
}

fn unknown_argument(args: &mut Args) -> Error {
    HashError::UnknownArgument(Quoted::whole(args.bytes())).into()
}
