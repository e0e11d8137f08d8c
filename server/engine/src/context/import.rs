//! How the slot migrations that are under way are described, to replicas and in snapshots.

use std::ops::RangeInclusive;

use rondo_rdb::MetadataRecord;

use crate::prelude::*;
use crate::{AllShards, Server, Task};

/// Rondo's own aux field, which lists the ranges of slots whose keys in the snapshot are stale.
const LOST_SLOTS: &str = "lost-slots";

/// A change in the state of an atomic migration, as its target's replica hears of it.
#[derive(Debug, PartialEq, Eq)]
pub enum ImportEvent<'a> {
    /// The master imports these slots.
    Running { name: &'a [u8], ranges: Vec<RangeInclusive<usize>> },
    /// The import of this name is over.
    Ended { name: &'a [u8], has_succeeded: bool },
    /// The master is the source, and will itself delete the keys that it has given away.
    Export,
}

impl<'a> ImportEvent<'a> {
    /// Reads Redis's `id:source:target:operation:state:ranges`, to which it may add fields.
    pub fn of_redis_task(text: &'a [u8]) -> Option<Self> {
        let fields = Vec::from_iter(str::from_utf8(text).ok()?.split(':'));
        let [name, _, _, operation, state, ranges, ..] = fields[..] else { return None };
        // The name keeps its colon, which tells it from one of Valkey's, even in a snapshot.
        let name = &text[..=name.len()];
        Some(match (operation, state) {
            ("migrate", _) => ImportEvent::Export,
            ("import", "completed") => ImportEvent::Ended { name, has_succeeded: true },
            ("import", "failed" | "canceled") => ImportEvent::Ended { name, has_succeeded: false },
            ("import", _) => ImportEvent::Running { name, ranges: parse_ranges(ranges)? },
            _ => return None,
        })
    }

    pub(crate) fn is_named_by_valkey(name: &[u8]) -> bool {
        !name.ends_with(b":")
    }

    /// Reads `name:ranges`, in which the snapshot reader reports an import of Valkey's.
    fn of_valkey_job(text: &'a [u8]) -> Option<Self> {
        let (name, ranges) = str::from_utf8(text).ok()?.rsplit_once(':')?;
        Some(ImportEvent::Running { name: name.as_bytes(), ranges: parse_ranges(ranges)? })
    }
}

/// Reads `first-last first-last ...`.
fn parse_ranges(text: &str) -> Option<Vec<RangeInclusive<usize>>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-')?;
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last && last < SLOT_COUNT).then_some(first..=last)
    };
    text.split_whitespace().map(range).collect()
}

/// What a snapshot says of its keys in other masters' slots, for the replica that loads it and may
/// be promoted.
pub(crate) fn migration_aux(cx: &AllShards) -> Vec<(&'static str, String)> {
    let range = |slot| format!("{slot}-{slot} ");
    let mut imports = BTreeMap::<_, String>::new();
    for (&slot, name) in cx.shards().flat_map(|shard| &shard.foreign_slots.imported) {
        *imports.entry(String::from_utf8_lossy(name)).or_default() += &range(slot);
    }
    let field = |(name, ranges)| (MetadataRecord::SLOT_IMPORT, format!("{name}:{ranges}"));
    let imports = imports.into_iter().map(field);
    let lost = String::from_iter(cx.stale_slots().map(range));
    imports.chain((!lost.is_empty()).then_some((LOST_SLOTS, lost))).collect()
}

/// The task that applies a snapshot's aux field, if that field is about migrations.
pub fn task_for_aux(server: &Server, name: &[u8], value: &[u8]) -> Option<Task> {
    let take_in: fn(&mut AllShards, &[u8]) = match str::from_utf8(name).ok()? {
        "cluster-asm-task" => |cx, text| follow_import(cx, ImportEvent::of_redis_task(text)),
        MetadataRecord::SLOT_IMPORT => {
            |cx, text| follow_import(cx, ImportEvent::of_valkey_job(text))
        }
        LOST_SLOTS => |cx, text| {
            let ranges = parse_ranges(&String::from_utf8_lossy(text));
            cx.lose_slots(ranges.into_iter().flatten().flatten());
        },
        "cluster-slot-states" => {
            |cx, text| cx.server.cluster().iter().for_each(|it| it.copy_open_slots(text))
        }
        _ => return None,
    };
    let value = (!value.is_empty() && server.cluster().is_ok()).then(|| value.to_vec())?;
    Some(Task::with_all_shards(server, move |cx| take_in(cx, &value)))
}

fn follow_import(cx: &mut AllShards, event: Option<ImportEvent>) {
    match event {
        Some(event) => cx.follow_import(event),
        None => log::warn!("The snapshot describes a slot migration in an unknown form"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_of_redis_is_read_or_refused() {
        let read = |text: &'static str| ImportEvent::of_redis_task(text.as_bytes());
        let (name, ranges) = (&b"id:"[..], vec![5..=5, 3300..=3301]);
        let running = Some(ImportEvent::Running { name, ranges });
        assert_eq!(read("id:a:b:import:connecting:5-5 3300-3301"), running);
        let failed = Some(ImportEvent::Ended { name, has_succeeded: false });
        assert_eq!(read("id:a:b:import:failed:5-5"), failed);
        assert_eq!(read("id:a:b:migrate:completed:5-5"), Some(ImportEvent::Export));
        for bad in ["", "id:a:b:import", "id:a:b:import:x:6-5", "id:a:b:import:x:0-16384"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
