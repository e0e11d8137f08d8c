//! The commands that combine several keys.

use rondo_model::error::SortedSetError;
use rondo_store::{Kind, SortedSet, sorted_set};

use super::inputs::{self, Aggregate, Input, Scored};
use super::portable::{are_portable, parse_score, propagate_result};
use super::{Layout, event};
use crate::common::cardinality_limit;
use crate::prelude::*;

const AGGREGATES: &[(&str, Aggregate)] = &[
    ("SUM", Aggregate::Sum),
    ("MIN", Aggregate::Min),
    ("MAX", Aggregate::Max),
    ("COUNT", Aggregate::Count),
];
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

struct Combination<'c> {
    operation: Operation,
    inputs: Vec<Input<'c>>,
    aggregate: Aggregate,
    has_scores: bool,
}

impl<'c> Combination<'c> {
    fn parse(
        cx: &'c mut Keys,
        args: &mut Args,
        operation: Operation,
        is_stored: bool,
    ) -> Result<Self> {
        let is_replayed = cx.is_replayed();
        let mut inputs = read_inputs(cx, args)?;
        let (mut aggregate, mut has_scores) = (Aggregate::Sum, false);
        let is_weighed = operation != Operation::Difference;
        while !args.is_empty() {
            if is_weighed && args.len() > inputs.len() && args.flag("WEIGHTS") {
                for input in &mut inputs {
                    input.weight =
                        parse_score(args.bytes(), is_replayed).ok_or(SortedSetError::Weight)?;
                }
            } else if is_weighed && args.flag("AGGREGATE") {
                aggregate = args.choice(AGGREGATES).ok_or(Error::Syntax)?;
            } else if !is_stored && args.flag("WITHSCORES") {
                has_scores = true;
            } else {
                return Err(Error::Syntax);
            }
        }
        Ok(Combination { operation, inputs, aggregate, has_scores })
    }

    /// Computes the result, in no particular order.
    fn entries(self, budget: Budget) -> Result<Vec<Scored<'c>>> {
        budget.spend(match self.operation {
            Operation::Union => inputs::union_ns(&self.inputs),
            Operation::Intersection => inputs::intersection_ns(&self.inputs, work::BUILD_NS),
            Operation::Difference => inputs::difference_ns(&self.inputs),
        })?;
        Ok(match self.operation {
            Operation::Union => inputs::union(self.inputs, self.aggregate),
            Operation::Intersection => inputs::intersection(self.inputs, self.aggregate).collect(),
            Operation::Difference => inputs::difference(&self.inputs),
        })
    }
}

fn read_inputs<'c>(cx: &'c mut Keys, args: &mut Args) -> Result<Vec<Input<'c>>> {
    let key_count = args.integer()?.max(0) as usize;
    if key_count == 0 {
        return Err(SortedSetError::NoInputs(args.command().name).into());
    }
    if key_count > args.len() {
        return Err(Error::Syntax);
    }
    cx.lookup_each(args.split(key_count), &[Kind::SortedSet, Kind::Set])
        .into_iter()
        .map(Input::new)
        .collect()
}

pub fn zunion(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Operation::Union)
}

pub fn zinter(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Operation::Intersection)
}

pub fn zdiff(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    read(cx, args, reply, Operation::Difference)
}

fn read(cx: &mut Keys, args: &mut Args, reply: &mut Reply, operation: Operation) -> Result<()> {
    let (budget, combination) = (cx.budget(), Combination::parse(cx, args, operation, false)?);
    let layout = Layout::of_range(combination.has_scores, reply);
    let mut entries = combination.entries(budget)?;
    sorted_set::sort(&mut entries);
    layout.reply(entries.iter().map(|(name, score)| (name.as_ref(), *score)), reply);
    Ok(())
}

pub fn zunionstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, Operation::Union)
}

pub fn zinterstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, Operation::Intersection)
}

pub fn zdiffstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    store(cx, args, reply, Operation::Difference)
}

fn store(cx: &mut Keys, args: &mut Args, reply: &mut Reply, operation: Operation) -> Result<()> {
    let (destination, limits) = (args.key(), cx.limits());
    let is_portable = are_portable(args.clone().rest());
    let (aggregate, result) = cx.compute(|cx, budget| {
        let combination = Combination::parse(cx, args, operation, true)?;
        Ok((combination.aggregate, SortedSet::from_entries(combination.entries(budget)?, &limits)))
    })?;
    reply.integer(result.len());
    // Redis before 8.8 does not know `AGGREGATE COUNT`, so replicas get the result instead.
    if aggregate == Aggregate::Count || !is_portable {
        propagate_result(cx, destination, &result);
    }
    cx.store_result(destination, result, event(args.command().name));
    Ok(())
}

pub fn zintercard(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (budget, inputs, limit) = (cx.budget(), read_inputs(cx, args)?, cardinality_limit(args)?);
    budget.spend(inputs::intersection_ns(&inputs, work::COMPARE_NS))?;
    reply.integer(inputs::intersection_len(inputs, limit));
    Ok(())
}
