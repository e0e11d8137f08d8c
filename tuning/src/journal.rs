//! The trials that are done, one JSON line each, so that a run can resume.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, about};
use crate::measurement::Measurement;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The digest of the whole experiment at the time.
    experiment: String,
    /// The digest of all that bears on this trial.
    trial: String,
    measurement: Measurement,
}

pub struct Journal {
    file: File,
    experiment: String,
    done: HashMap<String, Measurement>,
    /// Whether the last trial was made for another experiment.
    pub has_changed: bool,
}

pub fn digest(value: impl Debug) -> String {
    hex::encode(&Sha256::digest(format!("{value:?}"))[..12])
}

impl Journal {
    pub fn open(path: &Path, experiment: String, restart: bool) -> Result<Self> {
        let mut file =
            File::options().read(true).append(true).create(true).open(path).map_err(about(path))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::Impossible(format!("another rondo-tune is using {}", path.display()))
            }
            TryLockError::Error(cause) => about(path)(cause),
        })?;
        let mut bytes = Vec::new();
        if !restart {
            file.read_to_end(&mut bytes).map_err(about(path))?;
        }
        // A line without its end was cut off while it was written.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let (mut done, mut has_changed) = (HashMap::new(), false);
        for entry in serde_json::Deserializer::from_slice(&bytes).into_iter::<Entry>() {
            let entry = entry.map_err(|error| {
                let path = path.display();
                Error::Impossible(format!("{path} is damaged ({error}); --restart begins anew"))
            })?;
            has_changed = entry.experiment != experiment;
            done.insert(entry.trial, entry.measurement);
        }
        file.set_len(bytes.len() as u64).map_err(about(path))?;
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
