//! The replication thread, which does what Redis's `replicationCron` does and starts the link and
//! transfer threads. A core must not start them, because they would inherit its CPU affinity.

use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::link::MasterLink;
use crate::replicator::{Replicator, TICK};
use crate::stop_file::StopFile;

/// How long the end of the stream may be kept from a replica that lags, to gather a larger block.
const FLUSH_PERIOD: Duration = Duration::from_millis(5);

impl Replicator {
    /// Makes the calling thread the replication thread. Call this once the files are loaded.
    pub fn run(&self) {
        self.cron_thread.get_or_init(thread::current);
        let (mut started_link, mut transfer) = (None, None::<JoinHandle<()>>);
        let mut stop_file = StopFile::of(&self.server.config());
        while !self.server.is_stopping() {
            let has_stopped = self.state().link.has_stopped;
            stop_file.set(has_stopped);
            let number = self.server.replication_state().link_number;
            if started_link != Some(number) && self.start_link(number) {
                started_link = Some(number);
            }
            let rest = self.tick_hub();
            self.traffic.count_sent(self.now_ms());
            if transfer.as_ref().is_none_or(JoinHandle::is_finished)
                && self.stream().wants_transfer(self.now_ms())
            {
                let this = self.shared();
                transfer = spawn("transfer", move || this.transfer());
            }
            self.advance_failover();
            self.advance_shutdown();
            self.watch_good_replicas();
            self.drop_stale_backlog();
            // A step above may have changed the master, and clients wait for the new link.
            if self.server.replication_state().link_number != number {
                continue;
            }
            if self.is_unused() { thread::park() } else { thread::park_timeout(rest) }
        }
    }

    /// Returns the time until the next tick.
    fn tick_hub(&self) -> Duration {
        let mut stream = self.stream();
        let has_lag = stream.wants_flush();
        stream.tick(self.now_ms());
        self.is_flush_due.store(has_lag, Ordering::Relaxed);
        let rest = if has_lag { FLUSH_PERIOD } else { TICK };
        self.throttle(&mut stream).map_or(rest, |pause| pause.min(rest))
    }

    /// Returns whether all that this change of master needs is done. The master may be that of a
    /// later change, whose link then ends at once.
    fn start_link(&self, number: u64) -> bool {
        // The last link's load has to end first, or its keys would land among the next one's.
        if self.state().is_loading {
            return false;
        }
        let Some(master) = self.server.config().replication.master.clone() else { return true };
        let link = MasterLink { replicator: self.shared(), number, master };
        spawn("link", move || link.run()).is_some()
    }

    fn watch_good_replicas(&self) {
        if self.server.config().replication.replicas_needed() > 0
            && self.stream().count_good(self.now_ms())
                != self.server.replication_state().good_replicas
        {
            self.in_sequence(Replicator::count_good_replicas);
        }
    }

    /// Without a backlog nothing is recorded, and writes cost what they do with no replica.
    fn drop_stale_backlog(&self) {
        if !self.stream().has_stale_backlog(self.now_ms()) {
            return;
        }
        self.in_sequence(|this, cx| {
            cx.drain_journal();
            if this.stream().has_stale_backlog(this.now_ms()) {
                log::info!("Replication backlog freed after repl-backlog-ttl without replicas");
                this.stop_recording(cx);
                this.in_stream(cx, |this| this.stream().forget());
            }
        });
    }

    fn is_unused(&self) -> bool {
        let stream = self.stream();
        stream.is_master && stream.history.backlog_len().is_none()
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.to_owned()).spawn(work);
    thread.inspect_err(|error| log::warn!("Could not start the {name} thread: {error}")).ok()
}
