//! Builds a value from its bytes, and checks everything that the store relies on.

use std::collections::VecDeque;

use foldhash::HashSet;
use rondo_resp::number::parse_f64;
use rondo_store::hash::Field;
use rondo_store::list::End;
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::{Contents, Hash, Limits, List, Set, SortedSet, Value};

use super::encoding::{Deadlines, Packing};
use super::input::Stored;
use super::{Encoding, Input, bloom, stream};
use crate::ErrorKind;
use crate::error::ensure;
use crate::format::REDIS_FIELD_DEADLINE_MAX_MS;
use crate::listpack::Element;

const NOT_A_NUMBER: &str = "a score is not a number";
const LONE_ELEMENT: &str = "a packed collection has an element too few";

/// The second stage of a load. Values take the form that `limits` give them, whatever their form
/// in the file.
pub struct Decoder {
    limits: Limits,
    /// The latest string that was not stored as it is.
    scratch: Vec<u8>,
}

impl Decoder {
    /// Allocates nothing.
    pub fn new(limits: Limits) -> Self {
        Decoder { limits, scratch: Vec::new() }
    }

    #[inline]
    pub(crate) fn decode<'a>(
        &'a mut self,
        encoding: Encoding,
        input: &mut Input<'a>,
    ) -> Result<Option<Contents<'a>>, ErrorKind> {
        let limits = &self.limits;
        let value: Value = match encoding {
            Encoding::String => return self.string(input).map(Some),
            Encoding::List
            | Encoding::PackedList(_)
            | Encoding::Quicklist1
            | Encoding::Quicklist2 => list(encoding, input, limits)?.into(),
            Encoding::Set => {
                let count = input.length()?;
                set(count as usize, (0..count).map(|_| input.string()), limits)?.into()
            }
            Encoding::PackedSet(packing) => unpack(packing, input, |members| {
                set(members.len(), members.iter().map(|member| Ok(member.text())), limits)
            })?,
            Encoding::SortedSet { has_text_scores } => {
                let entries = (0..input.length()?)
                    .map(|_| Ok((input.string()?, score(input, has_text_scores)?)));
                sorted_set(entries.collect::<Result<_, _>>()?, limits)?.into()
            }
            Encoding::PackedSortedSet(packing) => {
                unpack(packing, input, |elements| packed_sorted_set(elements, limits))?
            }
            Encoding::Hash(deadlines) => hash(deadlines, input, limits)?.into(),
            Encoding::PackedHash(packing) => {
                unpack(packing, input, |elements| packed_hash(elements, 2, limits))?
            }
            Encoding::TimedPackedHash { has_earliest } => {
                input.take(if has_earliest { 8 } else { 0 })?;
                unpack(Packing::Listpack, input, |elements| packed_hash(elements, 3, limits))?
            }
            Encoding::Stream(revision) => stream::decode(revision, input, limits)?.into(),
            Encoding::Bloom => bloom::decode(input)?.into(),
        };
        Ok((!value.is_spent()).then_some(Contents::Value(value)))
    }

    #[inline]
    fn string<'a>(&'a mut self, input: &mut Input<'a>) -> Result<Contents<'a>, ErrorKind> {
        let stored = input.stored()?;
        if stored.is_longer_than(CHUNK_BYTES) {
            return Ok(Contents::Value(stored.to_rope()?.into()));
        }
        if let Stored::Plain(bytes) = stored {
            return Ok(Contents::Bytes(bytes));
        }
        self.scratch.clear();
        stored.append_to(&mut self.scratch)?;
        Ok(Contents::Bytes(&self.scratch))
    }
}

fn unpack<T: Into<Value>>(
    packing: Packing,
    input: &mut Input,
    build: impl FnOnce(&[Element]) -> Result<T, ErrorKind>,
) -> Result<Value, ErrorKind> {
    build(&packing.parse(&input.string()?)?).map(Into::into)
}

fn list(encoding: Encoding, input: &mut Input, limits: &Limits) -> Result<List, ErrorKind> {
    let mut list = List::default();
    let node_count = if let Encoding::PackedList(_) = encoding { 1 } else { input.length()? };
    for _ in 0..node_count {
        let packing = match encoding {
            Encoding::PackedList(packing) => Some(packing),
            Encoding::Quicklist1 => Some(Packing::Ziplist),
            Encoding::Quicklist2 => match input.length()? {
                1 => None,
                2 => Some(Packing::Listpack),
                _ => return Err(ErrorKind::Damaged("a list's node has an unknown form")),
            },
            _ => None,
        };
        let node = input.string()?;
        let Some(packing) = packing else {
            list.push(End::Back, &node, limits);
            continue;
        };
        for element in packing.parse(&node)? {
            list.push(End::Back, &element.text(), limits);
        }
    }
    Ok(list)
}

fn set(
    count: usize,
    members: impl Iterator<Item = Result<impl AsRef<[u8]>, ErrorKind>>,
    limits: &Limits,
) -> Result<Set, ErrorKind> {
    let prefetch = |set: &Set, member: &_| set.prefetch(AsRef::as_ref(member));
    fill(Set::default(), members, prefetch, |set, member| {
        if set.is_empty() {
            set.reserve(member.as_ref(), count, limits);
        }
        ensure(set.insert(member.as_ref(), limits), "a set has a member twice")
    })
}

/// Inserts each element a little after it has been prefetched, so that the cache misses of a large
/// collection overlap.
fn fill<C, T>(
    mut collection: C,
    elements: impl Iterator<Item = Result<T, ErrorKind>>,
    prefetch: impl Fn(&C, &T),
    insert: impl Fn(&mut C, T) -> Result<(), ErrorKind>,
) -> Result<C, ErrorKind> {
    const LOOKAHEAD: usize = 8;
    let mut waiting = VecDeque::with_capacity(LOOKAHEAD);
    for element in elements {
        let element = element?;
        prefetch(&collection, &element);
        if waiting.len() == LOOKAHEAD
            && let Some(oldest) = waiting.pop_front()
        {
            insert(&mut collection, oldest)?;
        }
        waiting.push_back(element);
    }
    waiting.into_iter().try_for_each(|element| insert(&mut collection, element))?;
    Ok(collection)
}

fn score(input: &mut Input, is_text: bool) -> Result<f64, ErrorKind> {
    input.mark();
    let score = match is_text {
        true => parse_f64(input.score_text()?),
        false => Some(f64::from_le_bytes(input.array()?)).filter(|score| !score.is_nan()),
    };
    score.ok_or(ErrorKind::Damaged(NOT_A_NUMBER))
}

fn packed_sorted_set(elements: &[Element], limits: &Limits) -> Result<SortedSet, ErrorKind> {
    let (pairs, []) = elements.as_chunks() else { return Err(ErrorKind::Damaged(LONE_ELEMENT)) };
    let entries = pairs.iter().map(|&[member, score]| {
        let score = match score {
            Element::Bytes(text) => parse_f64(text).ok_or(ErrorKind::Damaged(NOT_A_NUMBER))?,
            Element::Integer(value) => value as f64,
        };
        Ok((member.text(), score))
    });
    let entries: Vec<_> = entries.collect::<Result<_, _>>()?;
    let is_sorted = entries.iter().map(|(member, score)| (score, &**member)).is_sorted();
    ensure(is_sorted, "a packed sorted set is out of order")?;
    sorted_set(entries, limits)
}

fn sorted_set<M: AsRef<[u8]>>(
    entries: Vec<(M, f64)>,
    limits: &Limits,
) -> Result<SortedSet, ErrorKind> {
    let distinct: HashSet<_> = entries.iter().map(|(member, _)| member.as_ref()).collect();
    ensure(distinct.len() == entries.len(), "a sorted set has a member twice")?;
    drop(distinct);
    Ok(SortedSet::from_entries(entries, limits))
}

fn hash(deadlines: Deadlines, input: &mut Input, limits: &Limits) -> Result<Hash, ErrorKind> {
    let base_ms = match deadlines {
        Deadlines::Relative => input.time_ms()?.unwrap_or(0),
        _ => 1,
    };
    let (mut hash, count) = (Hash::default(), input.length()?);
    hash.reserve(count as usize, limits);
    let fields = (0..count).map(|_| {
        let mut deadline_ms = None;
        if let Deadlines::Leading | Deadlines::Relative = deadlines {
            let distance_ms = input.length()?.checked_sub(1);
            deadline_ms = distance_ms.map(|distance_ms| base_ms.saturating_add(distance_ms));
            check_redis_deadline(deadline_ms)?;
        }
        let (name, value) = (input.string()?, input.string()?);
        if deadlines == Deadlines::Trailing {
            deadline_ms = input.time_ms()?;
        }
        Ok((name, value, deadline_ms))
    });
    fill(
        hash,
        fields,
        |hash, (name, ..)| hash.prefetch(name),
        |hash, (name, value, deadline_ms)| {
            insert_field(hash, Field { name: &name, value: &value, deadline_ms }, limits)
        },
    )
}

/// A field has `width` elements: its name, its value and perhaps its deadline.
fn packed_hash(elements: &[Element], width: usize, limits: &Limits) -> Result<Hash, ErrorKind> {
    ensure(elements.len().is_multiple_of(width), LONE_ELEMENT)?;
    let mut hash = Hash::default();
    hash.reserve(elements.len() / width, limits);
    if width > 2 {
        hash.reserve_deadlines();
    }
    for field in elements.chunks_exact(width) {
        let deadline_ms = field.get(2).map_or(Ok(0), |deadline| deadline.integer())?;
        let deadline_ms = (deadline_ms != 0).then_some(deadline_ms as u64);
        check_redis_deadline(deadline_ms)?;
        let (name, value) = (field[0].text(), field[1].text());
        insert_field(&mut hash, Field { name: &name, value: &value, deadline_ms }, limits)?;
    }
    Ok(hash)
}

fn check_redis_deadline(deadline_ms: Option<u64>) -> Result<(), ErrorKind> {
    ensure(deadline_ms <= Some(REDIS_FIELD_DEADLINE_MAX_MS), "a field's deadline is out of range")
}

fn insert_field(hash: &mut Hash, field: Field, limits: &Limits) -> Result<(), ErrorKind> {
    ensure(hash.insert(field, limits), "a hash has a field twice")
}
