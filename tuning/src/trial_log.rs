//! The trials that are done, one JSON line each, so that a run can resume.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::measurement::Measurement;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The digest of the whole experiment at the time.
    experiment: String,
    /// The digest of all that bears on this trial.
    trial: String,
    measurement: Measurement,
}

pub struct TrialLog {
    file: File,
    experiment: String,
    done: HashMap<String, Measurement>,
    /// Whether the last trial was made for another experiment.
    pub has_changed: bool,
}

pub fn digest(value: impl Debug) -> String {
    hex::encode(&Sha256::digest(format!("{value:?}"))[..12])
}

impl TrialLog {
    pub fn open(path: &Path, experiment: String, restart: bool) -> Result<Self> {
        let name = || path.display().to_string();
        let mut file =
            File::options().read(true).append(true).create(true).open(path).with_context(name)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another rondo-tune is using {}", path.display())
            }
            locked => locked.with_context(name)?,
        }
        let mut bytes = Vec::new();
        if !restart {
            file.read_to_end(&mut bytes).with_context(name)?;
        }
        // A line without its end was cut off while it was written.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let (mut done, mut has_changed) = (HashMap::new(), false);
        for entry in serde_json::Deserializer::from_slice(&bytes).into_iter::<Entry>() {
            let entry = entry
                .with_context(|| format!("{} is damaged, and --restart begins anew", name()))?;
            has_changed = entry.experiment != experiment;
            done.insert(entry.trial, entry.measurement);
        }
        file.set_len(bytes.len() as u64).with_context(name)?;
        Ok(Self { file, experiment, done, has_changed })
    }

    pub fn get(&self, trial: &str) -> Option<&Measurement> {
        self.done.get(trial)
    }

    pub fn add(&mut self, trial: String, measurement: Measurement) -> Result<()> {
        let entry = Entry { experiment: self.experiment.clone(), trial, measurement };
        self.file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?;
        self.file.sync_data()?;
        self.done.insert(entry.trial, entry.measurement);
        Ok(())
    }
}
