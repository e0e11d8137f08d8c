//! Moving an element from one list to another.

use rondo_shard::keys::Wait;
use rondo_store::list::End::{self, Back, Front};
use rondo_store::{Kind, List};
use smallvec::SmallVec;

use super::ENDS;
use super::ends::{pop_event, push_event};
use crate::prelude::*;

pub fn lmove(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    Transfer::parse(args)?.run(cx, reply)
}

pub fn rpoplpush(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    Transfer::back_to_front(args).run(cx, reply)
}

pub fn blmove(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    Transfer::parse(args)?.run_or_wait(cx, args, reply)
}

pub fn brpoplpush(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    Transfer::back_to_front(args).run_or_wait(cx, args, reply)
}

struct Transfer<'a> {
    source: &'a [u8],
    destination: &'a [u8],
    from: End,
    to: End,
}

impl<'a> Transfer<'a> {
    fn back_to_front(args: &mut Args<'a>) -> Self {
        Transfer { source: args.key(), destination: args.key(), from: Back, to: Front }
    }

    fn parse(args: &mut Args<'a>) -> Result<Self> {
        let (source, destination) = (args.key(), args.key());
        let mut end = || args.choice(&ENDS).ok_or(Error::Syntax);
        Ok(Transfer { source, destination, from: end()?, to: end()? })
    }

    fn run(&self, cx: &mut Keys, reply: &mut Reply) -> Result<()> {
        reply.bulk_or_null(self.apply(cx)?);
        Ok(())
    }

    fn run_or_wait(&self, cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
        let deadline_ms = args.timeout_seconds(cx.now_ms())?;
        if cx.may_take(self.source)
            && let Some(element) = self.apply(cx)?
        {
            let keys = [self.source, self.destination];
            let ends = [self.from, self.to].map(|end| if end == Front { "LEFT" } else { "RIGHT" });
            cx.effect(|effect| _ = effect.arg("LMOVE").args(keys).args(ends));
            reply.bulk(element);
        } else if cx.is_nested() {
            // Inside a transaction or script, Redis replies a null string here, but a null array on
            // a timeout.
            reply.null();
        } else {
            cx.block(Wait::new([self.source], Kind::List, deadline_ms), reply);
        }
        Ok(())
    }

    /// Moves the element, if there is one. As in Redis, the push is announced before the pop.
    fn apply(&self, cx: &mut Keys) -> Result<Option<SmallVec<[u8; 128]>>> {
        let limits = cx.limits();
        let element = cx.write::<List>(self.source)?.and_then(|list| {
            Some(list.walk(self.from, 0, 1).next()?.with_bytes(SmallVec::from_slice))
        });
        let Some(element) = element else { return Ok(None) };
        let is_rotation = self.source == self.destination;
        if !is_rotation {
            let mut destination = cx.write_or_create::<List>(self.destination)?;
            destination.push(self.to, &element, &limits);
            destination.changed_by(push_event(self.to), 0);
        }
        let mut source = cx.write_or_create::<List>(self.source)?;
        let garbage = source.remove_end(self.from, 1, &limits);
        source.discard(garbage);
        if is_rotation {
            source.push(self.to, &element, &limits);
            source.changed_by(push_event(self.to), 0);
        }
        source.changed(pop_event(self.from));
        Ok(Some(element))
    }
}
