//! What commands about connections and the server, and tasks, can reach besides keys.
//!
//! The type says how much: [`Keys`] has the held shards' keys, [`Context`] adds the server, and
//! [`AllShards`] adds what may change only while every shard stands at the same position.

mod all_shards;
mod clients;
mod clock;
mod deferral;
mod import;
mod migrate;
mod reload;
mod shutdown;
mod slots;
mod snapshot;

use std::ops::{Deref, DerefMut};

pub use all_shards::AllShards;
pub use deferral::Deferral;
pub use import::ImportEvent;
pub use import::task_for_aux;

use crate::Server;
use crate::journal::{Marker, StreamTargets};
use crate::offload::{Offload, Work};
use crate::prelude::*;
use crate::scripts::ScriptEngine;

pub struct Context<'a> {
    pub(crate) keys: Keys<'a>,
    pub server: &'a Server,
    /// The core that runs the command, which may be any, and its interpreter.
    pub(crate) core: usize,
    pub(crate) lua: &'a mut Option<Box<ScriptEngine>>,
    pub(crate) poll_sockets: &'a mut dyn FnMut(),
    pub(crate) follow_up: &'a mut FollowUp,
    /// A busy script holds the real shards, so the command runs on an empty stand-in.
    pub(crate) is_outside_sequence: bool,
}

impl<'a> Deref for Context<'a> {
    type Target = Keys<'a>;

    #[inline(always)]
    fn deref(&self) -> &Keys<'a> {
        &self.keys
    }
}

impl DerefMut for Context<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.keys
    }
}

impl Context<'_> {
    /// Lets the core answer its sockets. A command calls this now and then after
    /// [`Server::set_busy`].
    pub(crate) fn poll_sockets(&mut self) {
        (self.poll_sockets)();
    }

    /// Has `job` run for the caller with all shards, after the busy script and before the
    /// caller's next command in the sequence.
    #[cold]
    fn after_busy_script(&mut self, job: impl FnOnce(&mut Context) + Send + 'static) {
        let (caller, db) = (Caller::clone(&self.caller), self.db);
        self.follow_up.tasks.push(Task::with_all_shards(self.server, move |cx| {
            (cx.caller, cx.db) = (Cow::Owned(caller), db);
            job(cx);
        }));
    }

    /// Runs `body` as a script runs: nothing in it waits, and its `SELECT` and its choice of
    /// targets end with it.
    pub fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.is_nested, self.is_scripted, self.db, self.targets);
        (self.is_nested, self.is_scripted) = (true, true);
        let result = body(self);
        (self.is_nested, self.is_scripted, self.db, self.targets) = outer;
        result
    }

    /// Runs `action` on the journal's targets when the stream has reached this position, and before
    /// this command's reply leaves. Within a transaction, that cuts its record in two.
    pub fn mark_stream(&mut self, action: impl FnOnce(&mut StreamTargets) + Send + 'static) {
        self.position.serial += 1;
        self.follow_up.markers.push(Marker { position: self.position, action: Box::new(action) });
    }
}

/// Work that no client asked for, such as a slice of expiry. It has a position like any command.
pub struct Task {
    pub(crate) shards: ShardSet,
    pub(crate) job: Box<Job>,
    /// A round of its own with only such tasks is not worth waking their shards' owners.
    pub is_brief: bool,
    /// It may send a message to a channel, other than a keyspace notification.
    pub(crate) may_publish: bool,
}

pub(crate) struct Job(pub Box<dyn FnOnce(&mut Context) + Send>);

impl Task {
    /// `job` runs once, holding all of `shards`.
    pub fn new(shards: ShardSet, job: impl FnOnce(&mut Context) + Send + 'static) -> Self {
        Task { shards, job: Box::new(Job(Box::new(job))), is_brief: false, may_publish: false }
    }

    /// Runs it here and now, which needs a caller that holds its shards.
    pub fn run(self, cx: &mut Context) {
        (self.job.0)(cx)
    }

    /// Like [`Task::new`], for a job that sends messages to channels.
    pub fn publishing(shards: ShardSet, job: impl FnOnce(&mut Context) + Send + 'static) -> Self {
        Task { may_publish: true, ..Task::new(shards, job) }
    }
}

/// What running a part leaves for its origin, besides replies.
#[derive(Default)]
pub(crate) struct FollowUp {
    /// The callers that now wait.
    pub blocked: Vec<Arc<Waiter>>,
    /// The waiters to run again, before this round's replies leave.
    pub reruns: Vec<Arc<Waiter>>,
    /// What commands that ran outside the sequence have left for the real shards.
    pub tasks: Vec<Task>,
    pub markers: Vec<Marker>,
    pub offloads: Vec<(Arc<Offload>, Work)>,
}

impl FollowUp {
    #[inline]
    pub fn is_empty(&self) -> bool {
        let FollowUp { blocked, reruns, tasks, markers, offloads } = self;
        blocked.len() | reruns.len() | tasks.len() | markers.len() | offloads.len() == 0
    }
}
