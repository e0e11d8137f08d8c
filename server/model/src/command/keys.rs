//! Where a command's keys stand among its arguments. Positions count from the command's name.

use rondo_resp::Arguments;
use rondo_resp::number::parse_i64;

bitflags::bitflags! {
    /// What a command does with a key, as in Redis's key specifications.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        const RO = 1 << 0;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const NOT_KEY = 1 << 8;
        const INCOMPLETE = 1 << 9;
        const VARIABLE_FLAGS = 1 << 10;
    }
}

/// Calls a visitor with each key of a request, where key specifications cannot find them.
pub type KeyFinder = for<'a> fn(Arguments<'a>, &mut dyn FnMut(&'a [u8], KeyFlags));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Begin {
    Index(usize),
    /// The keys follow a keyword. The search starts at this position, from the end if negative.
    Keyword(&'static str, isize),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Find {
    /// `last` counts from the first key, or from the end if it is negative. A `limit` of 2 takes
    /// only the first half of what is left.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// The number of keys comes first.
    Counted {
        step: usize,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeySpec {
    pub begin: Begin,
    pub find: Find,
    pub flags: KeyFlags,
}

impl KeySpec {
    /// One key.
    pub fn at(index: usize, flags: KeyFlags) -> Self {
        KeySpec::range(index, 0, 1, flags)
    }

    /// All arguments from `index` on.
    pub fn from(index: usize, flags: KeyFlags) -> Self {
        KeySpec::range(index, -1, 1, flags)
    }

    pub fn range(index: usize, last: isize, step: usize, flags: KeyFlags) -> Self {
        KeySpec { begin: Begin::Index(index), find: Find::Range { last, step, limit: 0 }, flags }
    }

    /// A number at `index`, then that many keys.
    pub fn counted(index: usize, flags: KeyFlags) -> Self {
        KeySpec { begin: Begin::Index(index), find: Find::Counted { step: 1 }, flags }
    }

    /// The keys of `request`, or `None` if they are not where this says.
    #[inline]
    pub fn keys<'a>(
        &self,
        mut request: Arguments<'a>,
    ) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
        request.split_front(self.begin.position(&request)?);
        let (count, step) = match self.find {
            Find::Range { last: last @ 0.., step, .. } => (last as usize + 1, step),
            Find::Range { last, step, limit } => {
                ((request.len() / limit.max(1)).checked_add_signed(last + 1)?, step)
            }
            Find::Counted { step } => {
                (step.checked_mul(parse_i64(request.next()?)?.try_into().ok()?)?, step)
            }
            Find::Unknown => return None,
        };
        (count <= request.len()).then(|| request.split_front(count).step_by(step))
    }
}

impl Begin {
    #[inline]
    fn position(self, request: &Arguments) -> Option<usize> {
        let (word, from) = match self {
            Begin::Index(index) => return Some(index),
            Begin::Keyword(word, from) => (word.as_bytes(), from),
            Begin::Unknown => return None,
        };
        let is_word = |&at: &usize| request.get(at).is_some_and(|a| a.eq_ignore_ascii_case(word));
        let found = match usize::try_from(from) {
            Ok(from) => (from..request.len()).find(is_word),
            Err(_) => (1..=request.len().checked_add_signed(from)?).rfind(is_word),
        };
        found.map(|at| at + 1)
    }
}

#[cfg(test)]
mod tests {
    use rondo_resp::Requests;

    use super::*;

    fn keys(spec: KeySpec, line: &str) -> Option<String> {
        let request: Requests = line.split(' ').collect();
        let keys: Vec<_> = spec.keys(request.all())?.map(String::from_utf8_lossy).collect();
        Some(keys.join(" "))
    }

    #[test]
    fn each_kind_of_specification_finds_its_keys() {
        let flags = KeyFlags::RO;
        let streams = KeySpec {
            begin: Begin::Keyword("STREAMS", 1),
            find: Find::Range { last: -1, step: 1, limit: 2 },
            flags,
        };
        assert_eq!(keys(KeySpec::range(1, -1, 2, flags), "mset a 1 b 2").unwrap(), "a b");
        assert_eq!(keys(KeySpec::range(1, -2, 1, flags), "blpop a b 0").unwrap(), "a b");
        assert_eq!(keys(KeySpec::counted(2, flags), "eval s 1 a b").unwrap(), "a");
        assert_eq!(keys(KeySpec::counted(2, flags), "eval s 3 a b"), None);
        assert_eq!(keys(streams, "xread count 1 streams a b 0 0").unwrap(), "a b");
    }
}
