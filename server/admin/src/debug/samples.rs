//! Made-up replies and keys, for testing clients and filling servers.

use rondo_commands::SET;
use rondo_shard::keys::Deadline;
use rondo_store::Contents;

use crate::prelude::*;

/// One command may not take the server away for minutes, or fill its memory by a slip.
const POPULATE_KEYS_MAX: i64 = 100_000_000;
const POPULATE_BYTES_MAX: usize = 16 << 30;

/// The values are Redis's, since client test suites expect them.
pub fn protocol(_: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    match args.bytes().to_ascii_lowercase().as_slice() {
        b"string" => reply.bulk("Hello World"),
        b"integer" => reply.integer(12345),
        b"double" => reply.double_text("3.141"),
        b"bignum" => reply.big_number("1234567999999999999999999999999999999"),
        b"null" => reply.null(),
        b"true" => reply.boolean(true),
        b"false" => reply.boolean(false),
        b"verbatim" => reply.verbatim("This is a verbatim\nstring"),
        name @ (b"array" | b"set") => {
            if name == b"set" {
                reply.set(3)
            } else {
                reply.array(3)
            }
            (0..3).for_each(|number| reply.integer(number));
        }
        b"map" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"attrib" => attributed(reply),
        b"push" if !reply.is_resp3() => return Err(AdminError::PushInResp2.into()),
        b"push" => {
            reply.bulk("Some real reply following the push reply");
            reply.push(2);
            reply.bulk("server-cpu-usage");
            reply.integer(42);
        }
        _ => return Err(AdminError::ProtocolType.into()),
    }
    Ok(())
}

fn attributed(reply: &mut Reply) {
    if reply.is_resp3() {
        reply.output().push(b"|1\r\n");
        reply.bulk("key-popularity");
        reply.array(2);
        reply.bulk("key:123");
        reply.integer(90);
    }
    reply.bulk("Some real reply following the attribute");
}

pub fn populate(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let count = args.integer_between(0, POPULATE_KEYS_MAX)? as usize;
    let prefix = args.optional().unwrap_or(b"key");
    let len = if args.is_empty() { 0 } else { args.count()? };
    let total_bytes = count.saturating_mul(prefix.len().saturating_add(len));
    if len > cx.config().proto_max_bulk_len || total_bytes > POPULATE_BYTES_MAX {
        return Err(AdminError::PopulateSize.into());
    }
    for number in 0..count {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if len > 0 {
            value.resize(len, 0);
        }
        if cx.peek(&key).is_none() {
            cx.put(&key, Contents::Bytes(&value), Deadline::Never, SET);
            cx.effect(|effect| _ = effect.arg("SET").arg(&key).arg(&value));
        }
    }
    reply.ok();
    Ok(())
}
