//! What the code at the start of a value stands for.

use super::{Input, legacy};
use crate::format::{BLOOM_MODULE, code};
use crate::listpack::{self, Element};
use crate::{ErrorKind, Version};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    String,
    List,
    PackedList(Packing),
    /// Nodes that are ziplists.
    Quicklist1,
    /// Nodes that are listpacks or single large elements.
    Quicklist2,
    Set,
    PackedSet(Packing),
    SortedSet {
        has_text_scores: bool,
    },
    PackedSortedSet(Packing),
    Hash(Deadlines),
    PackedHash(Packing),
    /// A listpack of names, values and deadlines, perhaps behind the earliest of these.
    TimedPackedHash {
        has_earliest: bool,
    },
    /// With its revision, 1 to 5.
    Stream(u8),
    Bloom,
}

/// How the elements of a small collection lie in one string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Intset,
    Listpack,
    Ziplist,
    Zipmap,
}

/// How the fields of a large hash carry their deadlines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deadlines {
    Absent,
    /// Before each field, as in the release candidates of Redis 7.4.
    Leading,
    /// Before each field, counted from the earliest, as in Redis.
    Relative,
    /// After each field, as in Valkey.
    Trailing,
}

impl Packing {
    pub fn parse(self, bytes: &[u8]) -> Result<Vec<Element<'_>>, ErrorKind> {
        match self {
            Packing::Intset => legacy::intset(bytes),
            Packing::Listpack => listpack::parse(bytes),
            Packing::Ziplist => legacy::ziplist(bytes),
            Packing::Zipmap => legacy::zipmap(bytes),
        }
    }
}

impl Encoding {
    /// `value` is read only to name the module that a foreign type belongs to.
    #[inline]
    pub fn new(code: u8, version: Version, value: &mut Input) -> Result<Encoding, ErrorKind> {
        use Encoding::*;
        Ok(match code {
            code::STRING => String,
            code::LIST => List,
            code::LIST_ZIPLIST => PackedList(Packing::Ziplist),
            code::QUICKLIST_1 => Quicklist1,
            code::QUICKLIST_2 => Quicklist2,
            code::SET => Set,
            code::SET_INTSET => PackedSet(Packing::Intset),
            code::SET_LISTPACK => PackedSet(Packing::Listpack),
            code::SORTED_SET_TEXT => SortedSet { has_text_scores: true },
            code::SORTED_SET => SortedSet { has_text_scores: false },
            code::SORTED_SET_ZIPLIST => PackedSortedSet(Packing::Ziplist),
            code::SORTED_SET_LISTPACK => PackedSortedSet(Packing::Listpack),
            code::HASH => Hash(Deadlines::Absent),
            code::HASH_ZIPMAP => PackedHash(Packing::Zipmap),
            code::HASH_ZIPLIST => PackedHash(Packing::Ziplist),
            code::HASH_LISTPACK => PackedHash(Packing::Listpack),
            code::STREAM_1 => Stream(1),
            code::STREAM_2 => Stream(2),
            code::STREAM_3 => Stream(3),
            code::MODULE if { *value }.length()? == BLOOM_MODULE => Bloom,
            code::MODULE | code::PRERELEASE_MODULE => {
                return Err(unsupported_module("the module type", value.length()?));
            }
            code::VALKEY_TIMED_HASH if version.is_valkey() => Hash(Deadlines::Trailing),
            _ if version.is_valkey() => return Err(unknown(code)),
            code::PRERELEASE_TIMED_HASH => Hash(Deadlines::Leading),
            code::PRERELEASE_TIMED_HASH_LISTPACK => TimedPackedHash { has_earliest: false },
            code::TIMED_HASH => Hash(Deadlines::Relative),
            code::TIMED_HASH_LISTPACK => TimedPackedHash { has_earliest: true },
            code::STREAM_4 => Stream(4),
            code::STREAM_5 => Stream(5),
            code::ARRAY => return Err(ErrorKind::Unsupported("the type array".into())),
            _ => return Err(unknown(code)),
        })
    }
}

fn unknown(code: u8) -> ErrorKind {
    ErrorKind::Unsupported(format!("the type number {code}"))
}

/// A module's id spells its name in nine characters of six bits, ahead of ten bits of version.
pub fn unsupported_module(what: &str, id: u64) -> ErrorKind {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let character = |index| char::from(ALPHABET[(id >> (58 - 6 * index)) as usize & 63]);
    ErrorKind::Unsupported(format!("{what} {}", (0..9).map(character).collect::<String>()))
}
