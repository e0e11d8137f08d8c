//! The log, in Redis's line format: `4242:M 25 Dec 2026 20:32:50.123 * Ready`.
//!
//! The levels `warning`, `notice`, `verbose` and `debug` are `warn!`, `info!`, `debug!` and
//! `trace!`.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{panic, process};

use log::{Level, LevelFilter, Log, Metadata, Record};
use rondo_config::{Config, LogLevel, given};
use rondo_engine::Server;

use crate::error::Error;

struct Logger {
    /// Opened for each line, so that it can be rotated without a signal.
    file: Option<PathBuf>,
    /// The role to show until there is a server. A Sentinel never has one.
    role: Role,
}

/// The letter that follows the process id in each line.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Role {
    Master = b'M',
    Replica = b'S',
    Sentinel = b'X',
}

impl Role {
    pub fn of(config: &Config) -> Role {
        if config.replication.master.is_some() { Role::Replica } else { Role::Master }
    }
}

static SERVER: OnceLock<Arc<Server>> = OnceLock::new();

/// Takes the role from `server` from now on.
pub fn follow(server: &Arc<Server>) {
    SERVER.get_or_init(|| Arc::clone(server));
}

/// Starts the log, and makes a panic on any thread a line in it and the end of the process.
pub fn start(config: &Config, role: Role) -> Result<(), Error> {
    let file = given(&config.logfile).map(|path| {
        let absolute = open(path).and_then(|_| std::path::absolute(path));
        absolute.map_err(Error::about("open the log file", path))
    });
    let logger = Box::leak(Box::new(Logger { file: file.transpose()?, role }));
    log::set_logger(logger).expect("the log is started once");
    set_level(config.loglevel);
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        log::error!("Rondo has a bug and stops: {panic}");
        print_panic(panic);
        process::abort();
    }));
    Ok(())
}

pub fn set_level(level: LogLevel) {
    log::set_max_level(match level {
        LogLevel::Debug => LevelFilter::Trace,
        LogLevel::Verbose => LevelFilter::Debug,
        LogLevel::Notice => LevelFilter::Info,
        LogLevel::Warning => LevelFilter::Warn,
        LogLevel::Nothing => LevelFilter::Off,
    });
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).open(path)
}

/// Control characters are escaped, so that text from a client cannot forge a line.
fn format_line(record: &Record, role: Role) -> String {
    let mark = match record.level() {
        Level::Error | Level::Warn => '#',
        Level::Info => '*',
        Level::Debug => '-',
        Level::Trace => '.',
    };
    let time = chrono::Local::now().format("%d %b %Y %H:%M:%S%.3f");
    let mut line = format!("{}:{} {time} {mark} ", process::id(), char::from(role as u8));
    for character in record.args().to_string().chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        let role = SERVER.get().map_or(self.role, |server| Role::of(&server.config()));
        let line = format_line(record, role);
        // There is nowhere to report that the log cannot be written.
        let _ = match &self.file {
            Some(path) => open(path).and_then(|mut file| file.write_all(line.as_bytes())),
            None => io::stdout().write_all(line.as_bytes()),
        };
    }

    fn flush(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_stays_on_one_line() {
        let message = format_args!("é\r\n1:M forged\x1b");
        let line =
            format_line(&Record::builder().level(Level::Warn).args(message).build(), Role::Master);
        assert!(line.ends_with(" # é\\r\\n1:M forged\\u{1b}\n"), "{line}");
    }
}
