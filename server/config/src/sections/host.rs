//! The settings that the sockets and the process read, and the forms that they are written in.

use std::path::{Path, PathBuf};

use crate::acl::Secret;
use crate::format::choose;
use crate::prelude::*;

/// The kernel's `CPU_SETSIZE`.
const CPU_LIMIT: usize = 1024;
const MOST_FILE_MODE: u32 = 0o777;

/// An empty path is one that is not set.
pub fn given(path: &Path) -> Option<&Path> {
    Some(path).filter(|path| !path.as_os_str().is_empty())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoBackend {
    /// io_uring where the host allows it, and epoll elsewhere.
    Auto,
    IoUring,
    Epoll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

/// The service manager that wants to hear when the server is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervisor {
    No,
    Upstart,
    Systemd,
    /// Whichever the environment names.
    Auto,
}

/// Whether a TLS client must show a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    No,
    Yes,
    Optional,
}

/// The `tls-*` directives. An empty path or list is one that is not set.
#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct TlsConfig {
    pub port: u16,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub key_passphrase: Secret,
    pub client_cert_file: PathBuf,
    pub client_key_file: PathBuf,
    pub client_key_passphrase: Secret,
    pub dh_params_file: PathBuf,
    pub ca_cert_file: PathBuf,
    pub ca_cert_dir: PathBuf,
    pub auto_reload_interval_s: u64,
    #[default(ClientCertificates::Yes)]
    pub auth_clients: ClientCertificates,
    pub protocols: Vec<String>,
    pub ciphers: Vec<String>,
    pub ciphersuites: Vec<String>,
    pub prefer_server_ciphers: bool,
    #[default(true)]
    pub session_caching: bool,
    #[default(20 << 10)]
    pub session_cache_size: i32,
    #[default(300)]
    pub session_timeout_seconds: i64,
}

/// A list of TLS versions, by the names that Redis knows.
pub struct TlsVersions;

impl Format<Vec<String>> for TlsVersions {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut Vec<String>) -> Result<(), ValueError> {
        const NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
        let names = list_words(text).map(|word| choose(&NAMES.map(|name| (name, name)), word));
        let names: Option<_> = names.map(|name| name.map(str::to_owned)).collect();
        *setting = names.ok_or_else(|| ValueError::NotAmong(NAMES.join(", ")))?;
        Ok(())
    }

    fn print(&self, setting: &Vec<String>) -> String {
        setting.join(" ")
    }
}

/// Permission bits, in octal.
pub struct FileMode;

impl Format<u32> for FileMode {
    fn parse(&self, text: &[u8], setting: &mut u32) -> Result<(), ValueError> {
        let mode = str::from_utf8(text).ok().and_then(|text| u32::from_str_radix(text, 8).ok());
        *setting = mode.filter(|mode| *mode <= MOST_FILE_MODE).ok_or(ValueError::FileMode)?;
        Ok(())
    }

    fn print(&self, setting: &u32) -> String {
        format!("{setting:o}")
    }
}

/// Numbers of CPUs as `taskset` takes them, such as `0,2-3,8-14:2`.
pub struct CpuList;

impl Format<Vec<usize>> for CpuList {
    fn parse(&self, text: &[u8], setting: &mut Vec<usize>) -> Result<(), ValueError> {
        let mut is_listed = [false; CPU_LIMIT];
        for item in String::from_utf8_lossy(text).split_terminator(',') {
            cpu_range(item).ok_or(ValueError::CpuList)?.for_each(|cpu| is_listed[cpu] = true);
        }
        *setting = (0..CPU_LIMIT).filter(|cpu| is_listed[*cpu]).collect();
        Ok(())
    }

    fn print(&self, setting: &Vec<usize>) -> String {
        setting.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
    }
}

fn cpu_range(item: &str) -> Option<impl Iterator<Item = usize>> {
    let (range, step) = item.split_once(':').unwrap_or((item, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let number = |text: &str| text.trim().parse::<usize>().ok();
    let (first, last, step) = (number(first)?, number(last)?, number(step)?);
    (first <= last && last < CPU_LIMIT && step > 0).then(|| (first..=last).step_by(step))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        let mut cpus = Vec::new();
        CpuList.parse(b"8-14:3,0,2-3,2", &mut cpus).unwrap();
        assert_eq!(cpus, [0, 2, 3, 8, 11, 14]);
        for text in ["3-1", "0-4:0", "1024", "a", "1,,2", "-1"] {
            assert_eq!(CpuList.parse(text.as_bytes(), &mut cpus), Err(ValueError::CpuList));
        }
    }

    #[test]
    fn file_modes_are_octal() {
        let mut mode = 0;
        FileMode.parse(b"0770", &mut mode).unwrap();
        assert_eq!((mode, FileMode.print(&mode).as_str()), (0o770, "770"));
        for text in ["778", "1000", "rw"] {
            assert_eq!(FileMode.parse(text.as_bytes(), &mut mode), Err(ValueError::FileMode));
        }
    }
}
