//! An empty file that says that a replica has stopped following, so that a restart does not make
//! it fit for promotion again.

use std::fs::{self, File};
use std::path::PathBuf;

use rondo_config::Config;

pub struct StopFile {
    path: PathBuf,
    pub exists: bool,
}

impl StopFile {
    pub fn of(config: &Config) -> StopFile {
        let path = config.dir.join(&config.disk.dbfilename).with_added_extension("stopped");
        StopFile { exists: path.exists(), path }
    }

    /// A failure is logged, and not tried again.
    pub fn set(&mut self, has_stopped: bool) {
        if std::mem::replace(&mut self.exists, has_stopped) == has_stopped {
            return;
        }
        let outcome = match has_stopped {
            true => File::create(&self.path).and_then(|file| file.sync_all()),
            false => fs::remove_file(&self.path),
        };
        if let Err(error) = outcome {
            log::warn!("Could not update {}: {error}", self.path.display());
        }
    }
}
