//! Reading a list.

use rondo_model::error::CollectionError;
use rondo_store::List;
use rondo_store::list::{Element, End};
use smallvec::SmallVec;

use super::{place_of, places_between, reply_element, starting_end};
use crate::prelude::*;

pub fn llen(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<List>(args.key())?.map_or(0, List::len));
    Ok(())
}

pub fn lindex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let element = match cx.read::<List>(args.key())? {
        Some(list) => place_of(args.integer()?, list.len()).and_then(|place| list.get(place)),
        None => None,
    };
    match element {
        Some(element) => reply_element(element, reply),
        None => reply.null(),
    }
    Ok(())
}

pub fn lrange(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, start, stop) = (args.key(), args.integer()?, args.integer()?);
    let budget = cx.budget();
    let Some(list) = cx.read::<List>(key)? else {
        reply.array(0);
        return Ok(());
    };
    let elements = list.range(places_between(start, stop, list.len()));
    budget.spend(work::of_elements(list, list.len(), elements.len(), work::REPLY_NS))?;
    reply.array(elements.len());
    elements.for_each(|element| reply_element(element, reply));
    Ok(())
}

pub fn lpos(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, needle) = (args.key(), Element::new(args.bytes()));
    let (search, mut budget) = (Search::parse(args)?, cx.budget());
    let places = cx.read::<List>(key)?.map(|list| search.run(list, needle, &mut budget));
    let places: SmallVec<[_; 4]> =
        places.into_iter().flatten().take(search.count.unwrap_or(1)).collect();
    budget.check()?;
    if search.count.is_some() {
        reply.array(places.len());
        places.into_iter().for_each(|place| reply.integer(place));
    } else if let Some(&place) = places.first() {
        reply.integer(place);
    } else {
        reply.null();
    }
    Ok(())
}

/// The options of `LPOS`.
struct Search {
    rank: i64,
    count: Option<usize>,
    max_len: usize,
}

impl Search {
    fn parse(args: &mut Args) -> Result<Search> {
        let bound = |args: &mut Args, word| {
            let bound = args.integer_or(CollectionError::Negative(word));
            bound.map(|bound| if bound == 0 { usize::MAX } else { bound })
        };
        let mut search = Search { rank: 1, count: None, max_len: usize::MAX };
        while !args.is_empty() {
            if args.flag("RANK") {
                search.rank = args.integer_between(-i64::MAX, i64::MAX)?;
                if search.rank == 0 {
                    return Err(CollectionError::ZeroRank.into());
                }
            } else if args.flag("COUNT") {
                search.count = Some(bound(args, "COUNT")?);
            } else if args.flag("MAXLEN") {
                search.max_len = bound(args, "MAXLEN")?;
            } else {
                return Err(Error::Syntax);
            }
        }
        Ok(search)
    }

    fn run(
        &self,
        list: &List,
        needle: Element,
        budget: &mut Budget,
    ) -> impl Iterator<Item = usize> {
        let from = starting_end(self.rank);
        (list.walk(from, 0, self.max_len).enumerate())
            .take_while(move |_| budget.allows(work::COMPARE_NS))
            .filter(move |(_, element)| *element == needle)
            .skip(self.rank.unsigned_abs() as usize - 1)
            .map(move |(steps, _)| if from == End::Front { steps } else { list.len() - 1 - steps })
    }
}
