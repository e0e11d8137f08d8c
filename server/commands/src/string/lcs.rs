//! The longest common subsequence of two strings.
//!
//! In the classic table, the length for `i` bytes of one string and `j` of the other exceeds that
//! for `j - 1` by one or not at all. Keeping only that bit lets one addition fill 64 cells
//! (Crochemore and others, 2001), and is enough to retrace the path that Redis takes.

use rondo_model::error::StringError;
use rondo_store::{EntryRef, Kind, Text};

use crate::prelude::*;

/// Redis's table has cells of this size, and `proto-max-bulk-len` bounds it. The same bound here
/// keeps the time short.
const REDIS_CELL_BYTES: usize = 4;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Default)]
struct Options {
    gives_len: bool,
    gives_indexes: bool,
    gives_match_len: bool,
    min_match_len: usize,
}

/// Bytes of the subsequence that are adjacent in both strings.
#[derive(Clone, Copy)]
struct Match {
    starts: [usize; 2],
    len: usize,
}

pub fn lcs(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (max_cells, budget) = (cx.string_max_bytes() / REDIS_CELL_BYTES, cx.budget());
    let entries = cx.lookup_each([args.key(), args.key()], Kind::ALL);
    let text = |index: usize| {
        entries[index]
            .map_or(Some(Text::default()), EntryRef::text)
            .ok_or(StringError::LcsOfOtherType)
    };
    let (first, second) = (text(0)?, text(1)?);
    let options = Options::parse(args)?;
    if (first.len() + 1).saturating_mul(second.len() + 1) > max_cells {
        return Err(StringError::LcsTooLarge.into());
    }
    // A word of the table takes a few nanoseconds, and so does a byte for each of the masks.
    let mask_bytes = first.len().min(256) * second.len();
    budget.spend(4 * first.len() * second.len().div_ceil(WORD_BITS) + mask_bytes + second.len())?;
    let (first, second) = (first.contiguous(), second.contiguous());
    let matches = find_matches(&first, &second)?;
    let len: usize = matches.iter().map(|found| found.len).sum();
    if options.gives_indexes {
        reply.map(2);
        reply.bulk("matches");
        reply_matches(matches, &options, reply);
        reply.bulk("len");
        reply.integer(len);
    } else if options.gives_len {
        reply.integer(len);
    } else {
        let pieces = matches.iter().rev().map(|found| &first[found.starts[0]..][..found.len]);
        reply.bulk(pieces.collect::<Vec<_>>().concat());
    }
    Ok(())
}

impl Options {
    fn parse(args: &mut Args) -> Result<Self> {
        let mut options = Options::default();
        while !args.is_empty() {
            if args.flag("LEN") {
                options.gives_len = true;
            } else if args.flag("IDX") {
                options.gives_indexes = true;
            } else if args.flag("WITHMATCHLEN") {
                options.gives_match_len = true;
            } else if args.flag("MINMATCHLEN") {
                options.min_match_len = args.integer()?.try_into().unwrap_or(0);
            } else {
                return Err(Error::Syntax);
            }
        }
        if options.gives_len && options.gives_indexes {
            return Err(StringError::LcsLengthAndIndexes.into());
        }
        Ok(options)
    }
}

fn reply_matches(mut matches: Vec<Match>, options: &Options, reply: &mut Reply) {
    matches.retain(|found| found.len >= options.min_match_len);
    reply.array(matches.len());
    for Match { starts, len } in matches {
        reply.array(2 + usize::from(options.gives_match_len));
        for start in starts {
            reply.array(2);
            reply.integer(start);
            reply.integer(start + len - 1);
        }
        if options.gives_match_len {
            reply.integer(len);
        }
    }
}

/// Returns the matches from the end of the strings to their start, as `LCS IDX` lists them.
fn find_matches(first: &[u8], second: &[u8]) -> Result<Vec<Match>> {
    let width = second.len().div_ceil(WORD_BITS);
    let table = fill_table(first, second, width)?;
    let mut matches = Vec::<Match>::new();
    let (mut first_len, mut second_len) = (first.len(), second.len());
    while let Some((row, column)) = first_len.checked_sub(1).zip(second_len.checked_sub(1)) {
        if first[row] == second[column] {
            match matches.last_mut().filter(|last| last.starts == [first_len, second_len]) {
                Some(last) => *last = Match { starts: [row, column], len: last.len + 1 },
                None => matches.push(Match { starts: [row, column], len: 1 }),
            }
            (first_len, second_len) = (row, column);
        } else if table[first_len * width + column / WORD_BITS] >> (column % WORD_BITS) & 1 == 0 {
            first_len = row;
        } else {
            second_len = column;
        }
    }
    Ok(matches)
}

/// A row of `width` words for each prefix of `first`. A bit is clear where that byte of `second`
/// makes the subsequence longer.
fn fill_table(first: &[u8], second: &[u8], width: usize) -> Result<Vec<u64>> {
    let mut table = Vec::new();
    table.try_reserve_exact((first.len() + 1) * width).map_err(|_| StringError::LcsAllocation)?;
    table.resize(width, u64::MAX);
    let mut masks = [const { None }; 256];
    for &byte in first {
        let mask = masks[usize::from(byte)].get_or_insert_with(|| places_of(byte, second));
        let mut carry = false;
        for &places in mask.iter() {
            let above = table[table.len() - width];
            let (partial, first_carry) = above.overflowing_add(above & places);
            let (sum, second_carry) = partial.overflowing_add(carry.into());
            carry = first_carry || second_carry;
            table.push(sum | above & !places);
        }
    }
    Ok(table)
}

fn places_of(byte: u8, text: &[u8]) -> Vec<u64> {
    let word = |piece: &[u8]| piece.iter().rfold(0, |word, &at| word << 1 | u64::from(at == byte));
    text.chunks(WORD_BITS).map(word).collect()
}
