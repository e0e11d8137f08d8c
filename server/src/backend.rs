//! Chooses between io_uring and epoll.

use std::io;

use rondo_config::IoBackend;
use rondo_engine::io::Driver;
use rondo_net::{CoreHandle, EpollDriver, TlsContext, TlsDriver, Unavailable, UringDriver};

use crate::error::Error;
use crate::sandbox;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    IoUring,
    Epoll,
}

impl Backend {
    /// The one to try first. Call this before any thread is started.
    pub fn first_choice(setting: IoBackend) -> Result<Backend, Error> {
        if setting == IoBackend::Epoll {
            Ok(Backend::Epoll)
        } else if sandbox::survives(UringDriver::probe) {
            Ok(Backend::IoUring)
        } else {
            let cause = io::Error::other("a seccomp filter kills the process that asks for it");
            Backend::fall_back(setting, Unavailable(cause).into())
        }
    }

    /// The one to try after `error`, if `setting` allows another.
    pub fn fall_back(setting: IoBackend, error: Error) -> Result<Backend, Error> {
        if setting == IoBackend::Auto && matches!(error, Error::Uring(_)) {
            log::warn!("Falling back to epoll, which is slower. {error}");
            Ok(Backend::Epoll)
        } else {
            Err(error)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Backend::IoUring => "io_uring",
            Backend::Epoll => "epoll",
        }
    }

    /// Must be called on the thread that will poll.
    pub fn open(self, handle: CoreHandle, tls: TlsContext) -> Result<Box<dyn Driver>, Error> {
        Ok(match self {
            Backend::IoUring => Box::new(TlsDriver::new(UringDriver::new(handle)?, tls)),
            Backend::Epoll => {
                let driver = EpollDriver::new(handle).map_err(Error::doing("set up epoll"))?;
                Box::new(TlsDriver::new(driver, tls))
            }
        })
    }
}
