//! The proof that a command or a task holds all shards, and what that lets it change.

use std::ops::{Deref, DerefMut};

use rondo_config::settings::StreamPermit;
use rondo_shard::monitoring::hotkeys::ShardHotKeys;
use rondo_shard::monitoring::{CommandLog, LogKind, Stats};
use rondo_shard::subscriber_table::SubscriberTable;

use super::Context;
use crate::prelude::*;
use crate::{Server, Task};

/// A [`Context`] that holds every shard. Only this file can make one.
pub struct AllShards<'c, 'a>(&'c mut Context<'a>);

impl<'a> Context<'a> {
    /// `None` if a shard is not held, or if a busy script holds the real ones.
    #[inline]
    pub fn all_shards(&mut self) -> Option<AllShards<'_, 'a>> {
        (self.holds_all_shards() && !self.is_outside_sequence).then_some(AllShards(self))
    }
}

impl Task {
    pub fn with_all_shards(
        server: &Server,
        job: impl FnOnce(&mut AllShards) + Send + 'static,
    ) -> Self {
        Task::new(server.all_shards(), move |cx| {
            debug_assert!(cx.holds_all_shards(), "a task runs with all the shards that it names");
            job(&mut AllShards(cx))
        })
    }
}

impl<'a> Deref for AllShards<'_, 'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.0
    }
}

impl DerefMut for AllShards<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0
    }
}

impl AllShards<'_, '_> {
    /// Changes the settings, so that rounds planned under the old ones are planned again. A command
    /// that calls this needs the flag `ALONE`, since the rest of its round would still run.
    pub fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        self.amend_settings(|settings| {
            change(settings);
            settings.version += 1;
        });
        self.server.wake_all();
        self.retry_postponed_waiters();
    }

    /// Changes the settings in a way that leaves every plan sound.
    pub fn amend_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        let mut settings = Settings::clone(self.settings());
        change(&mut settings);
        settings.stream_permit = StreamPermit::after_change(self.settings(), &settings);
        let settings = Arc::new(settings);
        self.shards.iter_mut().for_each(|shard| shard.settings = Arc::clone(&settings));
        self.follow_policy();
        self.server.settings.store(settings);
        self.follow_compression_mode();
    }

    pub fn change_subscribers<T>(&mut self, change: impl FnOnce(&mut SubscriberTable) -> T) -> T {
        let mut result = None;
        self.change_subscriber_table(|table| result = Some(change(table)));
        result.expect("a call that holds all shards is not in pieces")
    }

    pub fn reset_stats(&mut self) {
        self.shards.iter_mut().for_each(|shard| shard.stats = Stats::default());
        self.shards.iter_mut().for_each(|shard| shard.prefix_counters.reset());
    }

    /// A log of commands as of this position.
    pub fn command_log(&mut self, kind: LogKind) -> &mut CommandLog {
        let max_len = kind.max_len(self.config());
        let mut logs = self.shards.iter_mut().map(|shard| &mut shard.command_logs[kind as usize]);
        let first = logs.next().expect("a command has a shard");
        first.merge(logs, max_len);
        first
    }

    pub fn reset_latency_events(&mut self, event: &str) {
        self.shards.iter_mut().for_each(|shard| _ = shard.latency_events.remove(event));
    }

    /// Starts or ends a `HOTKEYS` session, and forgets all that was measured.
    pub fn set_hotkeys_session(&mut self, session: Option<Arc<HotKeysSession>>) {
        for shard in self.shards.iter_mut() {
            let (time_ns, traffic_bytes) = Default::default();
            let start = |session| Box::new(ShardHotKeys { session, time_ns, traffic_bytes });
            shard.hot_keys = session.clone().map(start);
        }
    }

    /// Returns when the sinks have all earlier rounds.
    pub fn drain_journal(&self) {
        self.server.journal.drain(self.server, self.position.round);
    }
}
