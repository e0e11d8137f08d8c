//! Comparing a string with a value or a digest, for compare-and-set and compare-and-delete.

use rondo_model::error::StringError;
use rondo_shard::keys::FreeReason;
use rondo_store::Text;
use xxhash_rust::xxh3::Xxh3Default;

use crate::prelude::*;

const DIGEST_LEN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CompareMode {
    is_of_digest: bool,
    wants_equal: bool,
}

impl CompareMode {
    pub const OPTIONS: &[(&str, CompareMode)] = &[
        ("IFEQ", CompareMode { is_of_digest: false, wants_equal: true }),
        ("IFNE", CompareMode { is_of_digest: false, wants_equal: false }),
        ("IFDEQ", CompareMode { is_of_digest: true, wants_equal: true }),
        ("IFDNE", CompareMode { is_of_digest: true, wants_equal: false }),
    ];
}

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub mode: CompareMode,
    pub operand: &'a [u8],
}

impl Comparison<'_> {
    /// Whether the condition is met. A missing key equals no value and no digest.
    pub fn holds(self, text: Option<Text>) -> Result<bool> {
        let is_equal = match text {
            None => false,
            Some(text) if !self.mode.is_of_digest => text == self.operand,
            Some(_) if self.operand.len() != DIGEST_LEN => Err(StringError::DigestLength)?,
            Some(text) => digest_of(text).as_bytes().eq_ignore_ascii_case(self.operand),
        };
        Ok(is_equal == self.mode.wants_equal)
    }
}

fn digest_of(text: Text) -> String {
    let mut hasher = Xxh3Default::new();
    text.slices(..).for_each(|slice| hasher.update(slice));
    format!("{:0DIGEST_LEN$x}", hasher.digest())
}

pub fn digest(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let budget = cx.budget();
    let text = cx.read_text(args.key())?;
    budget.spend(work::of_bytes(text.map_or(0, |text| text.len())))?;
    reply.bulk_or_null(text.map(digest_of));
    Ok(())
}

pub fn delex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let passes = match args.len() {
        0 => true,
        2 => passes_comparison(cx, key, args)?,
        _ => return Err(args.wrong_arity()),
    };
    reply.integer(passes && remove(cx, key));
    Ok(())
}

pub fn delifeq(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.key(), args.bytes());
    let passes = match cx.lookup(key) {
        Some(entry) => entry.text().ok_or(Error::WrongType)? == value,
        None => false,
    };
    reply.integer(passes && remove(cx, key));
    Ok(())
}

fn remove(cx: &mut Keys, key: &[u8]) -> bool {
    let is_removed = cx.remove(key, FreeReason::Replacement);
    if is_removed {
        cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    }
    is_removed
}

fn passes_comparison(cx: &mut Keys, key: &[u8], args: &mut Args) -> Result<bool> {
    let Some(entry) = cx.lookup(key) else { return Ok(false) };
    let text = entry.text().ok_or(StringError::ConditionOnOtherType)?;
    let mode = args.choice(CompareMode::OPTIONS).ok_or(StringError::Condition)?;
    Comparison { mode, operand: args.bytes() }.holds(Some(text))
}
