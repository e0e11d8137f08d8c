//! `XNACK`: giving pending entries back, for any consumer to claim at once.

use rondo_model::error::{Quoted, StreamError};
use rondo_resp::Arguments;
use rondo_shard::effects::Effect;
use rondo_shard::keys::Edit;
use rondo_store::Stream;
use rondo_store::stream::{COUNT_MAX, StreamId};

use super::{ids, via_script};
use crate::prelude::*;

/// On a replica without `XNACK`, the entry goes to a consumer with no name, idle since 1970.
fn release_script([xnack, xclaim]: [String; 2]) -> String {
    format!(
        "if type(redis.pcall({xnack}, KEYS[1], ARGV[1], 'FAIL', 'IDS', 1, ARGV[2], 'RETRYCOUNT', \
         ARGV[3], 'FORCE')) == 'table' then redis.call({xclaim}, KEYS[1], ARGV[1], '', 0, ARGV[2], \
         'TIME', 0, 'RETRYCOUNT', ARGV[3], 'FORCE', 'JUSTID') end"
    )
}

/// What becomes of an entry's count of deliveries.
#[derive(Clone, Copy)]
enum NewCount {
    OneLess,
    Same,
    Exactly(u64),
}

struct Options<'a> {
    new_count: NewCount,
    /// `FORCE` also releases entries that are not pending.
    is_forced: bool,
    ids: Arguments<'a>,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        use NewCount::{Exactly, OneLess, Same};
        let modes = [("SILENT", OneLess), ("FAIL", Same), ("FATAL", Exactly(COUNT_MAX))];
        let mut new_count = args.choice(&modes).ok_or(StreamError::ReleaseMode)?;
        let (mut is_forced, mut ids) = (false, None);
        while let Some(word) = args.peek() {
            let has_value = args.len() > 1;
            if has_value && args.flag("IDS") {
                ids = Some(match args.integer_or::<i32>(StreamError::ReleaseIdCount)? {
                    ..=0 => Err(StreamError::ReleaseIdCount),
                    count if count as usize > args.len() => Err(StreamError::ReleaseTooFewIds),
                    count => Ok(args.split(count as usize)),
                }?);
            } else if args.flag("FORCE") {
                is_forced = true;
            } else if has_value && args.flag("RETRYCOUNT") {
                new_count = Exactly(args.integer()?.try_into().or(Err(StreamError::RetryCount))?);
            } else {
                return Err(StreamError::ReleaseOption(Quoted::whole(word)).into());
            }
        }
        Ok(Options { new_count, is_forced, ids: ids.ok_or(StreamError::ReleaseWithoutIds)? })
    }
}

pub fn xnack(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.key(), args.bytes());
    let no_group = || StreamError::no_key_or_group(key, name);
    let mut stream = cx.write::<Stream>(key)?.ok_or_else(no_group)?;
    let (entries, groups) = stream.parts_mut();
    let group = groups.get_mut(name).ok_or_else(no_group)?;
    let options = Options::parse(args)?;
    let mut released = Vec::new();
    for id in ids::parse_all(options.ids)? {
        let old_count = match group.delivery(id) {
            Some(delivery) => delivery.count,
            None if options.is_forced && entries.get(id).is_some() => 0,
            None => continue,
        };
        let count = match options.new_count {
            NewCount::OneLess => old_count.saturating_sub(1),
            NewCount::Same => old_count,
            NewCount::Exactly(count) => count,
        };
        group.release(id, count);
        released.push((id, count));
    }
    reply.integer(released.len());
    if !released.is_empty() {
        stream.changed_quietly(released.len());
    }
    released.into_iter().for_each(|(id, count)| propagate(&mut stream, key, name, id, count));
    Ok(())
}

fn propagate(stream: &mut Edit<Stream>, key: &[u8], group: &[u8], id: StreamId, count: u64) {
    let plain = |effect: &mut Effect| {
        effect.arg("XNACK").args([key, group]).args(["FAIL", "IDS", "1"]).arg(id.text());
        effect.arg("RETRYCOUNT").integer(count).arg("FORCE");
    };
    via_script::propagate_as(stream, plain, ["XNACK", "XCLAIM"], |effect, names| {
        via_script::write_script(effect, &release_script(names), key, &[group, id.text().as_ref()]);
        effect.integer(count);
    });
}
