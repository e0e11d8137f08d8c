//! The rows of transactions. The origin queues, runs and discards them: see `origin::transaction`.

use rondo_model::command::{Control, Merge};

use crate::prelude::*;

pub fn family() -> Family {
    let control = Flags::NOSCRIPT | Flags::LOADING | Flags::STALE;
    let control_fast = control | Flags::FAST | Flags::ALLOW_BUSY;
    let commands = vec![
        session_row("multi", 1, acknowledge)
            .about("1.2.0", "", "Starts queueing commands.")
            .flags(control_fast)
            .control(Control::Multi),
        session_row("exec", 1, |_, _, _| unreachable!("the origin plans steps of its own"))
            .about("1.2.0", "", "Runs the queued commands as one.")
            .flags(control | Flags::SKIP_SLOWLOG)
            .control(Control::Exec),
        session_row("discard", 1, acknowledge)
            .about("2.0.0", "", "Drops the queued commands.")
            .flags(control_fast)
            .control(Control::Discard),
        session_row("watch", -2, watch)
            .about("2.2.0", "key...", "Makes the next EXEC depend on keys staying as they are.")
            .flags(control_fast)
            .keys(KeySpec::from(1, KeyFlags::RO))
            .route(Route::Split { stride: 1, merge: Merge::First })
            .control(Control::Watch),
        session_row("unwatch", 1, acknowledge)
            .about("2.2.0", "", "Forgets the watched keys.")
            .flags(control_fast)
            .control(Control::Unwatch),
    ];
    Family { group: "transactions", categories: Categories::TRANSACTION, commands }
}

fn acknowledge(_: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.ok();
    Ok(())
}

fn watch(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    args.rest().for_each(|key| cx.watch(key));
    reply.ok();
    Ok(())
}
