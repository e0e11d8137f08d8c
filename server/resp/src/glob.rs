//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\`.
//!
//! Every token but `*` takes exactly one byte, so only the latest `*` ever needs another try.
//! That makes the work at most the product of the two lengths, with no recursion.

/// As in Redis, a pattern matches nothing if it has more runs of `*` before its last other token.
const MOST_STAR_RUNS: usize = 1000;

/// Whether `pattern` matches all of `text`.
///
/// As in Redis, only the empty pattern matches an empty text.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`matches()`], for `KEYS` and the scans, where a lone `*` also finds the empty name.
#[inline]
pub fn matches_name(pattern: &[u8], name: &[u8]) -> bool {
    pattern == b"*" || matches(pattern, name)
}

/// Like [`matches()`], with ASCII letters equal to their other case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    let (mut retry, mut run_count) = (None, 0);
    while let [byte, later @ ..] = text {
        match pattern {
            [b'*'] => return true,
            [b'*', b'*', ..] => pattern = &pattern[1..],
            [b'*', ..] if run_count == MOST_STAR_RUNS => return false,
            [b'*', rest @ ..] => {
                (pattern, retry, run_count) = (rest, Some((rest, later)), run_count + 1)
            }
            _ => match (take_token(pattern, *byte, fold), retry) {
                (Some(rest), _) => (pattern, text) = (rest, later),
                (None, Some((after_star, start))) => {
                    (pattern, text) = (after_star, start);
                    retry = start.get(1..).map(|next| (after_star, next));
                }
                (None, None) => return false,
            },
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of the pattern, if its first token accepts `byte`.
fn take_token(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (is_accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_member, rest) = search_class(class, byte, fold);
            (!is_member, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    };
    is_accepted.then_some(rest)
}

/// Whether the class holds `byte`, and what follows the class. An unclosed one runs to the end.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        let (is_hit, rest) = match class {
            [] => return (is_member, class),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis orders the ends as C's signed characters.
                let (from, to) = (*from as i8, *to as i8);
                let rank = |end: i8| fold(end as u8) as i8;
                ((rank(from.min(to))..=rank(from.max(to))).contains(&rank(byte as i8)), rest)
            }
            [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
        };
        is_member |= is_hit;
        class = rest;
    }
}
