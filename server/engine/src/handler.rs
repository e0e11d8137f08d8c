//! The handlers of all commands, which the engine knows only by their type.

use crate::prelude::*;
use crate::{AllShards, Context};
use rondo_model::command::{self, Family};
use std::sync::OnceLock;

pub type SessionHandler = fn(&mut Context, &mut Args, &mut Reply) -> Result<()>;
pub type AllShardsHandler = fn(&mut AllShards, &mut Args, &mut Reply) -> Result<()>;

/// Writes exactly one reply, or returns an error, which replaces whatever it has written.
#[derive(Clone, Copy)]
pub enum Handler {
    /// It touches only the keys that its row names.
    Keys(fn(&mut Keys, &mut Args, &mut Reply) -> Result<()>),
    /// It also sees its connection and the server.
    Session(SessionHandler),
    /// It may also change what all shards share. Its row's route is `AllShards`.
    AllShards(AllShardsHandler),
}

impl Handler {
    #[inline(always)]
    pub(crate) fn run(self, cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
        match self {
            Handler::Keys(handler) => handler(cx, args, reply),
            Handler::Session(handler) => handler(cx, args, reply),
            Handler::AllShards(handler) => match cx.all_shards() {
                Some(mut all) => handler(&mut all, args, reply),
                // The planner gives such a command all shards, unless a busy script holds them.
                None => Err(cx.server.scripts.busy_error().into()),
            },
        }
    }
}

/// The handlers of one command.
pub(crate) struct Handlers {
    pub handler: Handler,
    pub on_timeout: Option<Handler>,
}

static HANDLERS: OnceLock<Vec<Handlers>> = OnceLock::new();

impl Handlers {
    pub fn installed() -> &'static [Handlers] {
        HANDLERS.get().expect("`install_commands` was not called")
    }
}

/// Gives the process its commands. Only the first call counts.
pub fn install(families: fn() -> Vec<Family<Handler>>, help: Handler) {
    HANDLERS.get_or_init(|| {
        let of_container = Handler::Keys(|_, args, _| Err(args.wrong_arity()));
        let rows = command::install(families(), help).into_iter();
        rows.map(|row| Handlers {
            handler: row.handler.unwrap_or(of_container),
            on_timeout: row.on_timeout,
        })
        .collect()
    });
}
