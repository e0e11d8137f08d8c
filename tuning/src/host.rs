//! The machine, as `/proc` and `/sys` describe it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::cpus;
use crate::server::bytes_in;

#[derive(Debug, Default, Serialize)]
pub struct Host {
    pub name: String,
    pub kernel: String,
    pub cpu_model: String,
    /// The CPUs that this process was allowed when it started.
    pub cpus: Vec<usize>,
    /// Their number, or less under a cgroup's quota.
    pub usable_cpus: u64,
    /// What is installed, or less under a cgroup's limit.
    pub memory_bytes: u64,
    /// The folder that holds `proc` and `sys`. It is `/`, except in tests.
    #[serde(skip)]
    pub root: PathBuf,
}

impl Host {
    pub fn read() -> Result<Self> {
        let usable_cpus = std::thread::available_parallelism()?.get() as u64;
        Ok(Self::at("/".into(), cpus::allowed()?, usable_cpus))
    }

    pub fn at(root: PathBuf, cpus: Vec<usize>, usable_cpus: u64) -> Self {
        let files = Self { root, ..Self::default() };
        let text = |path| files.text(path).unwrap_or_default();
        let cpu_info = text("proc/cpuinfo");
        let model =
            cpu_info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let installed = files.memory_figure("MemTotal:").unwrap_or(0);
        Self {
            name: text("proc/sys/kernel/hostname"),
            kernel: text("proc/sys/kernel/osrelease"),
            cpu_model: model.map_or(std::env::consts::ARCH, |(_, name)| name).into(),
            cpus,
            usable_cpus,
            memory_bytes: rondo_cgroup::memory_limit_bytes(&files.root)
                .map_or(installed, |limit| limit.min(installed)),
            root: files.root,
        }
    }

    /// A file's trimmed text, if this host has the file.
    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(fs::read_to_string(self.root.join(path)).ok()?.trim().into())
    }

    pub fn number(&self, path: impl AsRef<Path>) -> Option<u64> {
        self.text(path)?.parse().ok()
    }

    /// The sorted names in a folder.
    pub fn list(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// A line of `/proc/meminfo`, in bytes.
    pub fn memory_figure(&self, label: &str) -> Option<u64> {
        bytes_in(&self.text("proc/meminfo")?, label).map(|bytes| bytes as u64)
    }

    /// What a new process could take without pushing another out.
    pub fn free_bytes(&self) -> u64 {
        self.memory_figure("MemAvailable:").unwrap_or(u64::MAX).min(self.memory_bytes)
    }

    /// The time that the allowed CPUs have spent on processes, or lost to other virtual machines.
    pub fn busy_seconds(&self) -> f64 {
        const TICKS_A_SECOND: f64 = 100.0;
        let ticks = |line: &str| {
            let words: Vec<_> = line.strip_prefix("cpu")?.split(' ').collect();
            self.cpus.contains(&words[0].parse().ok()?).then_some(())?;
            // These columns are the user, nice, system and steal times.
            [1, 2, 3, 8].iter().map(|&at| words.get(at)?.parse::<f64>().ok()).sum::<Option<f64>>()
        };
        self.text("proc/stat").unwrap_or_default().lines().filter_map(ticks).sum::<f64>()
            / TICKS_A_SECOND
    }
}
