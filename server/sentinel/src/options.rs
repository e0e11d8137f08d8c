//! The settings of the whole Sentinel, and those of one master.

use std::collections::BTreeMap;

use crate::error::Error;
use crate::host::Host;
use crate::text::{self, keyword, shown};

const LOG_LEVELS: [&str; 5] = ["debug", "verbose", "notice", "warning", "nothing"];

/// An empty text and port 0 mean that there is none.
#[derive(Clone, Default)]
pub struct SentinelOptions {
    pub resolves_hostnames: bool,
    pub announces_hostnames: bool,
    pub announce_ip: String,
    pub announce_port: u16,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    /// It is `None` until `SENTINEL CONFIG SET` sets it.
    pub log_level: Option<String>,
}

impl SentinelOptions {
    /// All but the log level, which is no `sentinel` statement.
    pub fn values(&self) -> [(&'static str, Vec<u8>); 6] {
        let yes_or_no = |flag| if flag { "yes" } else { "no" }.into();
        [
            ("resolve-hostnames", yes_or_no(self.resolves_hostnames)),
            ("announce-hostnames", yes_or_no(self.announces_hostnames)),
            ("announce-ip", self.announce_ip.clone().into()),
            ("announce-port", self.announce_port.to_string().into()),
            ("sentinel-user", self.user.clone()),
            ("sentinel-pass", self.password.clone()),
        ]
    }

    pub fn has(&self, name: &str) -> bool {
        self.values().iter().any(|(known, _)| *known == name)
    }

    /// `None` for an unknown name or a bad value.
    pub fn set(&mut self, name: &str, value: &[u8]) -> Option<()> {
        match name {
            "resolve-hostnames" => self.resolves_hostnames = text::yes_or_no(value)?,
            "announce-hostnames" => self.announces_hostnames = text::yes_or_no(value)?,
            "announce-ip" if value.is_empty() => self.announce_ip.clear(),
            "announce-ip" => self.announce_ip = text::word(value)?.into(),
            "announce-port" => self.announce_port = text::number(value)?,
            "sentinel-user" => self.user = value.into(),
            "sentinel-pass" => self.password = value.into(),
            "loglevel" if LOG_LEVELS.contains(&&*keyword(value)) => {
                self.log_level = Some(keyword(value));
            }
            _ => return None,
        }
        Some(())
    }
}

/// An empty text means that there is none.
#[derive(Clone, Default)]
pub struct MasterSettings {
    pub quorum: u64,
    pub down_after_ms: u64,
    pub failover_timeout_ms: u64,
    pub parallel_syncs: u64,
    pub reboot_down_after_ms: u64,
    pub notification_script: String,
    pub reconfiguration_script: String,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    /// The new name of each renamed command, by its original name in upper case.
    pub renames: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl MasterSettings {
    /// How many values follow an option's name.
    pub fn value_count(name: &[u8]) -> usize {
        if name.eq_ignore_ascii_case(b"rename-command") { 2 } else { 1 }
    }

    pub fn set(&mut self, host: &dyn Host, name: &[u8], values: &[Vec<u8>]) -> Result<(), Error> {
        let invalid = |value: &[u8]| Error::SettingValue {
            command: "SET",
            name: shown(name),
            value: shown(value),
        };
        let positive = |value: &[u8]| text::positive(value).ok_or_else(|| invalid(value));
        let script = |path: &[u8], kind| {
            let is_usable = |path: &&str| path.is_empty() || host.is_executable(path);
            let path = str::from_utf8(path).ok().filter(is_usable);
            path.map(String::from).ok_or(Error::NotExecutable(kind))
        };
        match (&*keyword(name), values) {
            ("quorum", [value]) => self.quorum = positive(value)?,
            ("down-after-milliseconds", [value]) => self.down_after_ms = positive(value)?,
            ("failover-timeout", [value]) => self.failover_timeout_ms = positive(value)?,
            ("parallel-syncs", [value]) => self.parallel_syncs = positive(value)?,
            ("master-reboot-down-after-period" | "primary-reboot-down-after-period", [value]) => {
                self.reboot_down_after_ms =
                    text::milliseconds(value).ok_or_else(|| invalid(value))?;
            }
            ("notification-script", [path]) => {
                self.notification_script = script(path, "Notification")?;
            }
            ("client-reconfig-script", [path]) => {
                self.reconfiguration_script = script(path, "Client reconfiguration")?;
            }
            ("auth-user", [user]) => self.user.clone_from(user),
            ("auth-pass", [password]) => self.password.clone_from(password),
            ("rename-command", [old, new]) if old.is_empty() || new.is_empty() => {
                return Err(invalid(b""));
            }
            ("rename-command", [old, new]) => {
                self.renames.insert(old.to_ascii_uppercase(), new.clone());
                self.renames.retain(|old, new| !old.eq_ignore_ascii_case(new));
            }
            _ => return Err(Error::Setting("SET", shown(name))),
        }
        Ok(())
    }

    /// What the instances of this master call a command.
    pub fn command<'a>(&'a self, name: &'a str) -> &'a [u8] {
        self.renames.get(name.as_bytes()).map_or(name.as_bytes(), Vec::as_slice)
    }
}
