//! The settings of snapshots and the append-only file, and the kinds of value that they take.

use std::path::PathBuf;

use rondo_rdb::Options;

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    No,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ShutdownOptions: u8 {
        const SAVE = 1;
        const NOSAVE = 1 << 1;
        /// Does not wait for replicas.
        const NOW = 1 << 2;
        /// Stops even if saving fails.
        const FORCE = 1 << 3;
        /// Does not stop a cluster master that has slots.
        const SAFE = 1 << 4;
        /// A cluster master first hands its slots to a replica.
        const FAILOVER = 1 << 5;
    }
}

impl ShutdownOptions {
    /// Whether a last snapshot is due.
    pub fn saves(self, config: &Config) -> bool {
        self.contains(Self::SAVE) || !self.contains(Self::NOSAVE) && !config.save.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct DiskConfig {
    #[default("dump.rdb")]
    pub dbfilename: PathBuf,
    pub rdb: Options,
    #[default(true)]
    pub stops_writes_on_error: bool,
    #[default(true)]
    pub syncs_snapshot_in_steps: bool,
    #[default(16 << 20)]
    pub snapshot_buffer_limit: usize,
    pub key_save_delay_us: u64,
    pub key_load_delay_us: u64,
    /// The first `save` line of a configuration replaces the default rules, and the others add.
    pub has_save_line: bool,
    #[default("appendonly.aof")]
    pub appendfilename: PathBuf,
    #[default("appendonlydir")]
    pub appenddirname: PathBuf,
    #[default(Fsync::EverySecond)]
    pub appendfsync: Fsync,
    pub skips_fsync_on_rewrite: bool,
    #[default(true)]
    pub syncs_rewrite_in_steps: bool,
    #[default(100)]
    pub rewrite_percentage: u64,
    #[default(64 << 20)]
    pub rewrite_min_bytes: usize,
    #[default(true)]
    pub loads_truncated: bool,
    pub corrupt_tail_max_bytes: usize,
    pub writes_timestamps: bool,
    pub on_sigterm: ShutdownOptions,
    pub on_sigint: ShutdownOptions,
}

/// Pairs of seconds and changes.
pub struct SavePoints;

impl Format<Vec<(u64, u64)>> for SavePoints {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut Vec<(u64, u64)>) -> Result<(), ValueError> {
        let number = |word| parse_i64(word).and_then(|number| u64::try_from(number).ok());
        let numbers: Option<Vec<u64>> = list_words(text).map(number).collect();
        match numbers.as_deref().map(<[u64]>::as_chunks) {
            Some((pairs, [])) if pairs.iter().all(|&[seconds, _]| seconds > 0) => {
                *setting = pairs.iter().map(|&pair| pair.into()).collect();
                Ok(())
            }
            _ => Err(ValueError::SavePoints),
        }
    }

    fn print(&self, setting: &Vec<(u64, u64)>) -> String {
        let points = setting.iter().map(|(seconds, changes)| format!("{seconds} {changes}"));
        points.collect::<Vec<_>>().join(" ")
    }
}

/// A file name with no directory. The field is the directive's name, for the error.
pub struct FileName(pub &'static str);

impl Format<PathBuf> for FileName {
    fn parse(&self, text: &[u8], setting: &mut PathBuf) -> Result<(), ValueError> {
        if matches!(text, b"" | b"." | b"..") || text.iter().any(|byte| b"/\\\0".contains(byte)) {
            return Err(ValueError::NotFileName(self.0));
        }
        FilePath.parse(text, setting)
    }

    fn print(&self, setting: &PathBuf) -> String {
        FilePath.print(setting)
    }
}

/// Any of the options of `SHUTDOWN`.
pub struct ShutdownWords;

const SHUTDOWN_WORDS: Choice<ShutdownOptions> = Choice(&[
    ("default", ShutdownOptions::empty()),
    ("save", ShutdownOptions::SAVE),
    ("nosave", ShutdownOptions::NOSAVE),
    ("now", ShutdownOptions::NOW),
    ("force", ShutdownOptions::FORCE),
    ("safe", ShutdownOptions::SAFE),
    ("failover", ShutdownOptions::FAILOVER),
]);

impl Format<ShutdownOptions> for ShutdownWords {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut ShutdownOptions) -> Result<(), ValueError> {
        let [mut options, mut option] = [ShutdownOptions::empty(); 2];
        for word in list_words(text) {
            SHUTDOWN_WORDS.parse(word, &mut option)?;
            options |= option;
        }
        if options.contains(ShutdownOptions::SAVE | ShutdownOptions::NOSAVE) {
            return Err(ValueError::SaveAndNosave);
        }
        *setting = options;
        Ok(())
    }

    fn print(&self, setting: &ShutdownOptions) -> String {
        let options = setting.iter().chain(setting.is_empty().then_some(*setting));
        Vec::from_iter(options.map(|option| SHUTDOWN_WORDS.print(&option))).join(" ")
    }
}
