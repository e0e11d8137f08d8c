//! The cursor, options and reply that `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share.

use rondo_model::error::GenericError;
use rondo_resp::glob;
use rondo_store::{EntryRef, Object};

use crate::prelude::*;

const DEFAULT_COUNT: usize = 10;
/// Bounds a call's work in a sparse table, where most steps find nothing.
const STEPS_FOR_EACH_COUNT: usize = 10;

/// Reads a cursor, which may have leading spaces, a plus sign and leading zeros.
pub fn cursor(args: &mut Args) -> Result<u64> {
    Ok(parse_cursor(args.bytes()).ok_or(GenericError::Cursor)?)
}

pub fn parse_cursor(text: &[u8]) -> Option<u64> {
    str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok()
}

/// The reply for a missing key.
pub fn reply_empty(reply: &mut Reply) {
    reply_head(reply, 0, 0);
}

/// Whether a key passes the option `TYPE`.
pub fn has_type(entry: EntryRef, type_name: Option<&[u8]>) -> bool {
    type_name.is_none_or(|name| name.eq_ignore_ascii_case(entry.content().kind().name().as_bytes()))
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub pattern: &'a [u8],
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    has_values: bool,
}

impl<'a> Options<'a> {
    /// Reads all that follows the cursor. `TYPE` is only for `SCAN`, and `NOVALUES` for `HSCAN`.
    pub fn parse(args: &mut Args<'a>) -> Result<Self> {
        let name = args.command().name;
        let mut options =
            Options { pattern: b"*", count: DEFAULT_COUNT, type_name: None, has_values: true };
        while !args.is_empty() {
            if args.flag("MATCH") {
                options.pattern = args.value()?;
            } else if args.flag("COUNT") {
                let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
                options.count = count.ok_or(Error::Syntax)?;
            } else if name == "scan" && args.flag("TYPE") {
                options.type_name = Some(args.value()?);
            } else if !args.flag("NOVALUES") {
                return Err(Error::Syntax);
            } else if name == "hscan" {
                options.has_values = false;
            } else {
                return Err(GenericError::NoValues.into());
            }
        }
        Ok(options)
    }

    /// Spends `budget` on a page of a collection that has `len` elements.
    pub fn within(self, budget: Budget, collection: &impl Object, len: usize) -> Result<Self> {
        budget.spend(work::of_elements(collection, len, self.count.min(len), work::LOOKUP_NS))?;
        Ok(self)
    }

    /// Writes the whole reply. `step` adds the elements at one cursor to the page, and returns the
    /// next cursor, which is 0 at the end.
    pub fn reply(self, reply: &mut Reply, cursor: u64, step: impl Fn(u64, &mut Page) -> u64) {
        reply.with_head(
            |reply, (cursor, len)| reply_head(reply, cursor, len),
            |reply| self.elements(reply, cursor, &step),
        );
    }

    /// Writes only the elements, and returns the next cursor and their number.
    pub fn elements(
        self,
        reply: &mut Reply,
        mut cursor: u64,
        mut step: impl FnMut(u64, &mut Page) -> u64,
    ) -> (u64, usize) {
        let mut page = Page { options: self, reply, visited_count: 0, len: 0 };
        for _ in 0..self.count.saturating_mul(STEPS_FOR_EACH_COUNT) {
            cursor = step(cursor, &mut page);
            if cursor == 0 || page.visited_count >= self.count {
                break;
            }
        }
        (cursor, page.len)
    }
}

/// The elements of one reply.
pub struct Page<'a, 'r> {
    options: Options<'a>,
    reply: &'a mut Reply<'r>,
    visited_count: usize,
    len: usize,
}

impl Page<'_, '_> {
    /// Adds an element if it matches, and its value or score if that is wanted.
    pub fn visit(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.visited_count += 1;
        if glob::matches_name(self.options.pattern, name) {
            for item in [name].into_iter().chain(value.filter(|_| self.options.has_values)) {
                self.reply.bulk(item);
                self.len += 1;
            }
        }
    }

    /// Counts the work on an element that is left out.
    pub fn skip(&mut self) {
        self.visited_count += 1;
    }
}

pub fn reply_head(reply: &mut Reply, cursor: u64, len: usize) {
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(cursor));
    reply.array(len);
}
