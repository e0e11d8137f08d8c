//! `tls-auto-reload-interval`: reads the TLS files again when they have changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rondo_config::TlsConfig;
use rondo_net::{TlsContext, TlsSettings};

use crate::threads;

/// The inode, length and time of last change of each file.
type Stamps = [Option<(u64, u64, i64, i64)>; 6];

#[derive(Default)]
pub struct TlsReloader {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The directives in force, and their files as they were last read. `None` while it is off.
    watched: Option<(TlsConfig, Stamps)>,
    has_thread: bool,
}

impl TlsReloader {
    /// Runs `install`, which puts `config` in force and says whether TLS is in use. No reload can
    /// run meanwhile, so none brings older directives back.
    pub fn follow<E>(
        self: &Arc<Self>,
        config: &TlsConfig,
        context: &TlsContext,
        install: impl FnOnce() -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut state = self.state.lock().expect("a panic ends the process");
        let is_wanted = config.auto_reload_interval_s > 0;
        if is_wanted && !state.has_thread {
            let (this, context) = (Arc::clone(self), context.clone());
            let outcome = threads::spawn("tls-reload".to_owned(), move || this.run(&context));
            state.has_thread = outcome.inspect_err(|error| log::warn!("{error}")).is_ok();
        }
        let stamps = stamps(config);
        state.watched = (install()? && is_wanted).then(|| (config.clone(), stamps));
        self.has_changed.notify_one();
        Ok(())
    }

    fn run(&self, context: &TlsContext) {
        let mut state = self.state.lock().expect("a panic ends the process");
        loop {
            let interval_s = state.watched.as_ref().map(|(it, _)| it.auto_reload_interval_s);
            let interval = interval_s.map_or(Duration::MAX, Duration::from_secs);
            state =
                self.has_changed.wait_timeout(state, interval).expect("a panic ends the process").0;
            let Some((config, known)) = &mut state.watched else { continue };
            let present = stamps(config);
            if std::mem::replace(known, present) == present {
                continue;
            }
            match TlsSettings::load(config) {
                Ok((settings, _)) => {
                    context.replace(Some(settings));
                    log::info!("The TLS files have changed, and were read again");
                }
                Err(error) => log::warn!("The old TLS files stay in use: {error}"),
            }
        }
    }
}

fn stamps(config: &TlsConfig) -> Stamps {
    let paths = [
        &config.cert_file,
        &config.key_file,
        &config.client_cert_file,
        &config.client_key_file,
        &config.ca_cert_file,
        &config.ca_cert_dir,
    ];
    paths.map(|path| {
        fs::metadata(path).ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
    })
}
