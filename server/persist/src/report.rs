//! `INFO persistence`, under Redis's names. "Copy on write" is the snapshot's unwritten bytes.

use std::time::Duration;

use rondo_engine::Context;
use rondo_shard::snapshot::SnapshotProgress;

use crate::Persistence;
use crate::state::{AofState, JobKind, LoadStatus, State};

#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn add(&mut self, name: &'static str, value: impl ToString) {
        self.0.push((name, value.to_string()));
    }

    fn flag(&mut self, name: &'static str, is_on: bool) {
        self.add(name, u8::from(is_on));
    }

    fn status(&mut self, name: &'static str, is_ok: bool) {
        self.add(name, if is_ok { "ok" } else { "err" });
    }

    fn seconds(&mut self, name: &'static str, duration: Option<Duration>) {
        self.add(name, duration.map_or(-1, |duration| duration.as_secs() as i64));
    }

    fn percent(&mut self, name: &'static str, done: u64, whole: u64) {
        self.add(name, format!("{:.2}", done as f64 * 100.0 / whole.max(1) as f64));
    }

    fn snapshot(&mut self, progress: Option<&SnapshotProgress>) {
        let read = |gauge: fn(&SnapshotProgress) -> u64| progress.map_or(0, gauge);
        let (written_keys, key_total) =
            (read(SnapshotProgress::written_keys), read(SnapshotProgress::key_total));
        self.add("current_cow_peak", read(SnapshotProgress::peak_bytes));
        self.add("current_cow_size", read(SnapshotProgress::held_bytes));
        self.add("current_cow_size_age", 0);
        self.percent("current_fork_perc", written_keys, key_total);
        self.add("current_save_keys_processed", written_keys);
        self.add("current_save_keys_total", key_total);
    }

    fn saves(&mut self, state: &State, change_count: u64) {
        let (job, saves) = (state.running(JobKind::Save), &state.saves);
        self.add("rdb_changes_since_last_save", change_count - state.saved_changes);
        self.flag("rdb_bgsave_in_progress", job.is_some());
        self.add("rdb_last_save_time", state.last_save.unix_s);
        self.status("rdb_last_bgsave_status", saves.failure_count == 0);
        self.seconds("rdb_last_bgsave_time_sec", saves.last_duration);
        self.seconds("rdb_current_bgsave_time_sec", job.map(|job| job.started.elapsed()));
        self.add("rdb_saves", saves.count);
        self.add("rdb_saves_consecutive_failures", saves.failure_count);
        self.add("rdb_last_cow_size", saves.last_peak_bytes);
        self.add("rdb_last_load_keys_expired", state.expired_keys);
        self.add("rdb_last_load_keys_loaded", state.loaded_keys);
    }

    fn rewrites(&mut self, state: &State) {
        let (job, rewrites) = (state.running(JobKind::Rewrite), &state.rewrites);
        self.flag("aof_rewrite_in_progress", job.is_some());
        self.flag("aof_rewrite_scheduled", rewrites.is_scheduled);
        self.seconds("aof_last_rewrite_time_sec", rewrites.last_duration);
        self.seconds("aof_current_rewrite_time_sec", job.map(|job| job.started.elapsed()));
        self.status("aof_last_bgrewrite_status", rewrites.failure_count == 0);
        self.add("aof_rewrites", rewrites.count);
        self.add("aof_rewrites_consecutive_failures", rewrites.failure_count);
    }

    fn load(&mut self, load: &LoadStatus) {
        let left_bytes = load.total_bytes.saturating_sub(load.loaded_bytes);
        let share_left = left_bytes as f64 / load.loaded_bytes.max(1) as f64;
        self.add("loading_start_time", load.started_s);
        self.add("loading_total_bytes", load.total_bytes);
        self.add("loading_loaded_bytes", load.loaded_bytes);
        self.percent("loading_loaded_perc", load.loaded_bytes, load.total_bytes);
        self.add("loading_eta_seconds", (load.started.elapsed().as_secs_f64() * share_left) as u64);
    }
}

impl Persistence {
    pub(crate) fn fields(&self, cx: &Context, changes: u64) -> Vec<(&'static str, String)> {
        let (state, aof, mut fields) = (self.state(), self.aof.status(), Fields::default());
        fields.flag("loading", cx.settings().is_loading);
        fields.flag("async_loading", false);
        fields.snapshot(state.job.as_ref().and_then(|job| job.progress.get()));
        fields.saves(&state, changes);
        fields.flag("aof_enabled", cx.config().appendonly);
        fields.rewrites(&state);
        fields.status("aof_last_write_status", aof.fault.is_none());
        fields.add("aof_last_cow_size", state.rewrites.last_peak_bytes);
        fields.flag("module_fork_in_progress", false);
        fields.add("module_fork_last_cow_size", 0);
        if state.aof_state != AofState::Off {
            fields.add("aof_current_size", state.sealed_bytes + aof.size_bytes);
            fields.add("aof_base_size", state.rewritten_bytes);
            fields.flag("aof_pending_rewrite", state.rewrites.is_scheduled);
            fields.add("aof_buffer_length", aof.unwritten_bytes);
            fields.flag("aof_pending_bio_fsync", aof.is_syncing);
            fields.add("aof_delayed_fsync", aof.late_sync_count);
        }
        state.load.iter().for_each(|load| fields.load(load));
        fields.0
    }
}
