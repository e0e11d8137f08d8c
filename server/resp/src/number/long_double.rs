//! The 80-bit floats in which Redis computes `INCRBYFLOAT` and `HINCRBYFLOAT`.
//!
//! With doubles, most sums would differ from Redis's in their last printed digits.

use std::fmt;
use std::ops::{Add, Neg};

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;

use super::literal::Literal;

const TEXT_MAX_BYTES: usize = 5 * 1024 - 1;
const FRACTION_DIGITS: usize = 17;
const FRACTION_SCALE: u128 = 10u128.pow(FRACTION_DIGITS as u32);

/// C's `long double` on x86. It displays as Redis stores it: rounded to 17 decimals, with no
/// exponent and no zeros at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: LongDouble = LongDouble(X87DoubleExtended::ZERO);

    /// Reads the forms that [`parse_f64`](super::parse_f64) reads, over the wider range.
    pub fn parse(text: &[u8]) -> Option<LongDouble> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= TEXT_MAX_BYTES)?;
        let literal = Literal::split(text)?;
        let value = if literal.is_hexadecimal {
            literal.hexadecimal()?
        } else {
            // The standard library has `strtod`'s decimal grammar; the float library is looser.
            text.parse::<f64>().ok().filter(|value| !value.is_nan())?;
            literal.signed(decimal(&literal)?)
        };
        (value.is_finite_non_zero() || literal.is_zero_or_infinity()).then_some(LongDouble(value))
    }

    pub fn largest() -> LongDouble {
        LongDouble(X87DoubleExtended::largest())
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }
}

fn decimal(literal: &Literal) -> Option<X87DoubleExtended> {
    if literal.is_infinity() {
        return Some(X87DoubleExtended::INFINITY);
    }
    format!("0{}e{}", literal.digits, literal.exponent.clamp(-20_000, 20_000)).parse().ok()
}

impl From<i64> for LongDouble {
    fn from(value: i64) -> Self {
        LongDouble(X87DoubleExtended::from_i128(value.into()).value)
    }
}

impl Add for LongDouble {
    type Output = LongDouble;

    fn add(self, other: LongDouble) -> LongDouble {
        LongDouble((self.0 + other.0).value)
    }
}

impl Neg for LongDouble {
    type Output = LongDouble;

    fn neg(self) -> LongDouble {
        LongDouble(-self.0)
    }
}

impl fmt::Display for LongDouble {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0.is_negative() { "-" } else { "" };
        if !self.is_finite() {
            return if self.0.is_nan() { write!(out, "nan") } else { write!(out, "{sign}inf") };
        }
        let bits = self.0.to_bits();
        let (mantissa, exponent) = (bits as u64, (bits >> 64 & 0x7fff) as i32 - 16383 - 63);
        if exponent >= 0 {
            out.write_str(sign)?;
            return write_whole(out, mantissa, exponent.unsigned_abs());
        }
        let scaled = shift_rounding(u128::from(mantissa) * FRACTION_SCALE, exponent.unsigned_abs());
        write!(out, "{}{}", if scaled == 0 { "" } else { sign }, scaled / FRACTION_SCALE)?;
        let (mut fraction, mut width) = ((scaled % FRACTION_SCALE) as u64, FRACTION_DIGITS);
        if fraction == 0 {
            return Ok(());
        }
        while fraction % 10 == 0 {
            fraction /= 10;
            width -= 1;
        }
        write!(out, ".{fraction:0width$}")
    }
}

/// Divides by a power of two above one, with ties going to the even neighbour.
fn shift_rounding(value: u128, shift: u32) -> u128 {
    let Some(quotient) = value.checked_shr(shift) else { return 0 };
    let (rest, half) = (value - (quotient << shift), 1 << (shift - 1));
    quotient + u128::from(rest > half || (rest == half && quotient % 2 == 1))
}

/// Writes every digit of `mantissa` times two to the power of `shift`.
fn write_whole(out: &mut fmt::Formatter, mantissa: u64, mut shift: u32) -> fmt::Result {
    const BASE: u128 = 10u128.pow(19);
    let mut limbs = vec![u128::from(mantissa) % BASE, u128::from(mantissa) / BASE];
    while shift > 0 {
        let (step, mut carry) = (shift.min(63), 0);
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            (*limb, carry) = (product % BASE, product / BASE);
        }
        limbs.extend((carry > 0).then_some(carry));
        shift -= step;
    }
    let mut limbs = limbs.iter().rev().skip_while(|&&limb| limb == 0);
    write!(out, "{}", limbs.next().unwrap_or(&0))?;
    limbs.try_for_each(|limb| write!(out, "{limb:019}"))
}
