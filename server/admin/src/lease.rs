//! `LEASE.GET`. A hit is a read, but a lease is granted only where `LEASE.SET` would be admitted, so
//! this command has to see its connection. The other lease commands are with the data types.

use std::sync::LazyLock;

use rondo_resp::Requests;

use crate::prelude::*;

static LEASE_SET: LazyLock<&Command> = LazyLock::new(|| {
    COMMANDS.iter().find(|row| row.name == "lease.set").expect("the data types have this row")
});

pub fn family() -> Family {
    let commands = vec![
        session_row("lease.get", -3, get)
            .about(
                "8.0.0",
                "key lease-ms:int [WAIT milliseconds:int]",
                "Reads a string, or lets exactly one caller fill it.",
            )
            .flags(Flags::READONLY | Flags::FAST | Flags::BLOCKING)
            .keys(KeySpec::at(1, KeyFlags::RO | KeyFlags::ACCESS))
            .on_timeout(Handler::Session(time_out))
            .tips("nondeterministic_output"),
    ];
    Family { group: "string", categories: Categories::STRING, commands }
}

fn get(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, length_ms) = (args.key(), args.integer()?);
    let lapses_ms = length_ms.checked_add_unsigned(cx.now_ms()).filter(|_| length_ms > 0);
    let lapses_ms = lapses_ms.ok_or_else(|| Error::ExpireTime(args.command().name))? as u64;
    let wait = args.flag("WAIT").then(|| args.timeout_ms(cx.now_ms())).transpose()?;
    args.finish()?;
    // The key is read only by the run that answers, so that a call counts as one hit or one miss.
    if wait.is_some_and(|deadline_ms| cx.wait_for_lease(key, deadline_ms, reply)) {
        return Ok(());
    }
    if let Some(text) = cx.read_text(key)? {
        start_answer("hit", reply);
        text.reply(reply);
    } else if cx.exclusive_lease(key).is_some() {
        reply_busy(cx, key, reply);
    } else {
        // Nobody should build a value that it cannot store, and keep others waiting for that.
        let fill = Requests::from_iter([b"lease.set".as_slice(), key, b"", b""]);
        cx.check_admissible(*LEASE_SET, fill.all())?;
        start_answer("fill", reply);
        reply.bulk(cx.grant_lease(key, lapses_ms).to_string());
    }
    Ok(())
}

fn time_out(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    // This counts the call's miss.
    cx.peek(key);
    reply_busy(cx, key, reply);
    Ok(())
}

fn start_answer(word: &str, reply: &mut Reply) {
    reply.array(2);
    reply.bulk(word);
}

fn reply_busy(cx: &mut Context, key: &[u8], reply: &mut Reply) {
    start_answer("busy", reply);
    reply.integer(cx.exclusive_lease(key).map_or(0, |lease| lease.lapses_ms - cx.now_ms()));
}
