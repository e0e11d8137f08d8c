//! The server's clock, its lack of modules and its end.

use rondo_config::ShutdownOptions;

use crate::prelude::*;

pub fn family() -> Family {
    let anytime = Flags::LOADING | Flags::STALE;
    let module_change = Flags::ADMIN | Flags::NOSCRIPT | Flags::NO_ASYNC_LOADING | Flags::PROTECTED;
    let refuse_module =
        |_: &mut Context, _: &mut Args, _: &mut Reply| Err(AdminError::ModuleLoad.into());
    let commands = vec![
        session_row("lolwut", -1, lolwut)
            .about("5.0.0", "[VERSION version:int]", "Draws a rondo, and gives the version.")
            .flags(Flags::READONLY | Flags::FAST),
        Row::container("module", "4.0.0", "Shows that there are no modules."),
        session_row("module|list", 2, list_modules)
            .about("4.0.0", "", "Returns an empty list.")
            .flags(Flags::ADMIN | Flags::NOSCRIPT)
            .tips("nondeterministic_output_order"),
        session_row("module|load", -3, refuse_module)
            .about("4.0.0", "path [arg...]", "Fails, since Rondo does not load modules.")
            .flags(module_change),
        session_row("module|loadex", -3, refuse_module)
            .about(
                "7.0.0",
                "path [CONFIG name value]... [ARGS arg...]",
                "Fails, as `MODULE LOAD` does.",
            )
            .flags(module_change),
        session_row("module|unload", 3, |_, _, _| Err(AdminError::NoSuchModule.into()))
            .about("4.0.0", "name", "Fails, since no module is loaded.")
            .flags(module_change),
        session_row("time", 1, time)
            .about("2.6.0", "", "Returns the Unix time, in seconds and microseconds.")
            .flags(anytime | Flags::FAST)
            .tips("nondeterministic_output"),
        session_row("shutdown", -1, shutdown)
            .about(
                "1.0.0",
                "[NOSAVE|SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]",
                "Ends the server.",
            )
            .flags(anytime | Flags::ADMIN | Flags::NOSCRIPT | Flags::NO_MULTI)
            .flags(Flags::ALLOW_BUSY | Flags::ALONE)
            .route(Route::AllShards),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

/// The form that the server is named after: a refrain, with a new episode between its returns.
fn lolwut(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    const PITCHES: usize = 5;
    if args.len() > 1 && args.flag("version") {
        args.integer()?;
    }
    let mut rng = cx.rng();
    let [refrain, first, second] = [(); 3].map(|()| [(); 6].map(|()| rng.usize(..PITCHES)));
    let mut text = String::new();
    for line in 0..PITCHES {
        for bar in [refrain, first, refrain, second, refrain] {
            text.push('|');
            text.extend(bar.map(|pitch| if pitch == line { "o-" } else { "--" }));
        }
        text.push_str("|\n");
    }
    let version = env!("CARGO_PKG_VERSION");
    reply.verbatim(format!(
        "{text}\nRondo ver. {version}, answering as Redis ver. {REDIS_VERSION}\n"
    ));
    Ok(())
}

fn list_modules(_: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.array(0);
    Ok(())
}

fn time(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.bulks([cx.now_us() / 1_000_000, cx.now_us() % 1_000_000].map(|part| part.to_string()));
    Ok(())
}

/// A shutdown that succeeds has no reply: the connection just closes.
fn shutdown(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let words: Vec<_> = ShutdownOptions::all().iter_names().collect();
    let (mut options, mut aborts) = (ShutdownOptions::empty(), false);
    while !args.is_empty() {
        if args.flag("ABORT") {
            aborts = true;
        } else {
            options |= args.choice(&words).ok_or(Error::Syntax)?;
        }
    }
    if aborts && !options.is_empty()
        || options.contains(ShutdownOptions::NOSAVE | ShutdownOptions::SAVE)
    {
        return Err(Error::Syntax);
    }
    let hands_over = options.contains(ShutdownOptions::FAILOVER);
    if hands_over && !cx.config().cluster.is_enabled {
        return Err(AdminError::FailoverWithoutCluster.into());
    }
    let Some(mut all) = cx.all_shards() else {
        // A busy script has the shards, so nothing can be saved or handed over.
        if !options.contains(ShutdownOptions::NOSAVE) || hands_over {
            return Err(cx.server.scripts.busy_error().into());
        }
        log::warn!("User requested shutdown...");
        cx.server.check_safe_shutdown(options)?;
        cx.server.stop();
        return Ok(());
    };
    if aborts {
        let replication = all.server.replication();
        if !replication.is_ok_and(|replication| replication.abort_shutdown(&mut all)) {
            return Err(AdminError::NoShutdown.into());
        }
        reply.ok();
        return Ok(());
    }
    log::warn!("User requested shutdown...");
    all.begin_shutdown(options, |cx| Some(cx.defer()))
}
