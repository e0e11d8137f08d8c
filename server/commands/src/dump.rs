//! `DUMP` and `RESTORE`.

use std::collections::BTreeMap;

use rondo_model::Targets;
use rondo_model::error::PersistenceError;
use rondo_rdb::{AccessInfo, Checksum, Decoder, Payload, Version};
use rondo_resp::Requests;
use rondo_store::{Content, Contents, Hash, INLINE_MAX, Rope, Value};

use crate::common::deadline::{expire_now, has_passed};
use crate::common::rows::*;
use crate::prelude::*;
use crate::stream::via_script;

const RESTORE: Event = Event::new(EventClasses::GENERIC, "restore");
/// The work for one byte, with its compression and its checksum.
const ENCODED_BYTE_NS: usize = 3;
const DECODED_BYTE_NS: usize = 8;

pub fn generic_family() -> Family {
    let commands = vec![
        Row::new("dump", 2, dump)
            .about("2.6.0", "key", "Returns a value as a payload for `RESTORE`.")
            .flags(Flags::READONLY)
            .categories(Categories::KEYSPACE)
            .keys(KeySpec::at(1, READ))
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
        restore_row("restore", "2.6.0", "Makes a key from a payload of `DUMP`.")
            .cost(Cost::LargeWrite),
    ];
    Family { group: "generic", categories: Categories::empty(), commands }
}

pub fn server_family() -> Family {
    let commands = vec![
        restore_row("restore-asking", "3.0.0", "`RESTORE` for a slot that is being imported.")
            .flags(Flags::ASKING)
            .cost(Cost::LargeWrite),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn restore_row(name: &'static str, since: &'static str, summary: &'static str) -> Row {
    let syntax = "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]";
    Row::new(name, -4, restore)
        .about(since, syntax, summary)
        .flags(Flags::WRITE | Flags::DENYOOM)
        .categories(Categories::KEYSPACE | Categories::DANGEROUS)
        .keys(KeySpec::at(1, OVERWRITE))
}

fn dump(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (options, budget) = (cx.config().disk.rdb, cx.budget());
    let content = cx.lookup(args.key()).map(|entry| entry.content());
    if let Some(Content::Value(value)) = content {
        budget.spend(value.heap_bytes() * ENCODED_BYTE_NS)?;
    }
    let payload = content.map(|content| rondo_rdb::dump(content, options));
    reply.bulk_or_null(payload.transpose().map_err(PersistenceError::failed)?);
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    usage: Option<AccessInfo>,
}

impl Options {
    fn parse(args: &mut Args) -> Result<Options> {
        let mut options = Options::default();
        while !args.is_empty() {
            let is_idle = options.usage.map(|usage| matches!(usage, AccessInfo::IdleSeconds(_)));
            if args.flag("REPLACE") {
                options.replaces = true;
            } else if args.flag("ABSTTL") {
                options.is_absolute = true;
            } else if is_idle != Some(false) && args.flag("IDLETIME") {
                let seconds =
                    args.integer()?.try_into().or(Err(PersistenceError::NegativeIdleTime))?;
                options.usage = Some(AccessInfo::IdleSeconds(seconds));
            } else if is_idle != Some(true) && args.flag("FREQ") {
                let counter = args.integer()?.try_into().or(Err(PersistenceError::Frequency))?;
                options.usage = Some(AccessInfo::Frequency(counter));
            } else {
                return Err(Error::Syntax);
            }
        }
        Ok(options)
    }
}

/// The value in a payload, and what it takes to propagate it.
struct Parsed {
    short_string: Vec<u8>,
    value: Option<Value>,
    portable: Option<Vec<u8>>,
    newest: Option<Vec<u8>>,
    field_deadlines: BTreeMap<u64, Requests>,
}

impl Parsed {
    fn new(cx: &Keys, bytes: &[u8], budget: Budget) -> Result<Parsed> {
        budget.spend(bytes.len() * DECODED_BYTE_NS)?;
        let payload =
            Payload::open(bytes, Checksum::Verify).or(Err(PersistenceError::PayloadSeal))?;
        let mut decoder = Decoder::new(cx.limits());
        let contents = payload.decode(&mut decoder).or(Err(PersistenceError::PayloadBody))?;
        let portable = portable_form(cx, payload, &contents);
        let newest = newest_stream_form(cx, &contents);
        let field_deadlines = match (&portable, &contents) {
            (Some(_), Contents::Value(Value::Hash(hash))) => fields_by_deadline(hash),
            _ => BTreeMap::new(),
        };
        let (short_string, value) = match contents {
            Contents::Bytes(bytes) if bytes.len() <= INLINE_MAX => (bytes.to_vec(), None),
            Contents::Bytes(bytes) => (Vec::new(), Some(Rope::from(bytes).into())),
            Contents::Value(value) => (Vec::new(), Some(value)),
        };
        Ok(Parsed { short_string, value, portable, newest, field_deadlines })
    }
}

fn restore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, mut ttl, bytes) =
        (args.key(), Args::new(args.command(), args.split(1)), args.bytes());
    let options = Options::parse(args)?;
    if !options.replaces && cx.existing(key).is_some() {
        return Err(PersistenceError::BusyKey.into());
    }
    let ttl_ms = u64::try_from(ttl.integer()?).or(Err(PersistenceError::NegativeTtl))?;
    let Parsed { short_string, value, portable, newest, field_deadlines } =
        cx.compute(|cx, budget| Parsed::new(cx, bytes, budget))?;
    let contents = value.map_or(Contents::Bytes(&short_string), Contents::Value);
    let base_ms = if options.is_absolute { 0 } else { cx.now_ms() };
    let deadline_ms = (ttl_ms > 0).then_some(base_ms + ttl_ms);
    if deadline_ms > Some(i64::MAX as u64) {
        return Err(Error::ExpireTime("restore"));
    }
    if deadline_ms.is_some_and(|deadline_ms| has_passed(cx, deadline_ms)) {
        expire_now(cx, key);
    } else {
        let bytes = portable.as_deref().unwrap_or(bytes);
        cx.overwrite(key, contents, deadline_ms.into(), RESTORE);
        options.usage.into_iter().for_each(|usage| cx.set_usage(key, usage));
        cx.effect(|effect| {
            effect.arg("RESTORE").arg(key).integer(deadline_ms.unwrap_or(0)).arg(bytes);
            effect.args(["REPLACE", "ABSTTL"]);
        });
        for (deadline_ms, names) in field_deadlines {
            cx.effect(|effect| {
                effect.arg("HPEXPIREAT").arg(key).integer(deadline_ms);
                effect.arg("FIELDS").integer(names.len()).args(names.all());
            });
        }
        if let Some(payload) = newest {
            let ttl = deadline_ms.unwrap_or(0).to_string();
            let words: [&[u8]; _] = [ttl.as_bytes(), &payload, b"REPLACE", b"ABSTTL"];
            let name = via_script::quoted_name(cx.config(), "RESTORE");
            cx.effect_for(via_script::script_targets(cx.config()), |effect| {
                via_script::write(effect, &name, key, &words)
            });
        }
    }
    reply.ok();
    Ok(())
}

/// The payload to propagate instead of the client's, in the lowest RDB version that can hold the
/// value, since a replica refuses a version newer than its own. It leaves out the deadlines of hash
/// fields, for which Redis and Valkey have different formats. Those are sent as commands.
fn portable_form(cx: &Keys, payload: Payload, contents: &Contents) -> Option<Vec<u8>> {
    if payload.version() == Version::BASE || cx.settings().effect_targets.is_empty() {
        return None;
    }
    let content = match contents {
        Contents::Bytes(bytes) => Content::Inline(bytes),
        Contents::Value(value) => Content::Value(value),
    };
    let options = cx.config().disk.rdb.for_replicas();
    rondo_rdb::dump(content, rondo_rdb::Options { has_field_deadlines: false, ..options }).ok()
}

fn fields_by_deadline(hash: &Hash) -> BTreeMap<u64, Requests> {
    let mut names = BTreeMap::<_, Requests>::new();
    for field in hash.iter() {
        if let Some(deadline_ms) = field.deadline_ms {
            names.entry(deadline_ms).or_default().extend([field.name]);
        }
    }
    names
}

/// A second payload for a stream with idempotent producers or `XNACK`ed entries, which only the
/// newest RDB version can hold. Replicas that cannot read it keep the portable one.
fn newest_stream_form(cx: &Keys, contents: &Contents) -> Option<Vec<u8>> {
    let Contents::Value(value @ Value::Stream(stream)) = contents else { return None };
    let has_replicas = cx.settings().effect_targets.intersects(Targets::PEERS);
    (has_replicas && (stream.producers().is_some() || stream.has_released()))
        .then(|| rondo_rdb::dump(Content::Value(value), Default::default()).ok())?
}
