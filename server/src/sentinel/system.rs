//! The [`Host`] of a real Sentinel: the kernel's sockets, its file, child processes and the log.

use std::cell::RefCell;
use std::ffi::CString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, io, process};

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{AccessFlags, Pid, access};
use rondo_config::{Config, Directive};
use rondo_engine::io::Driver;
use rondo_resp::{Arguments, Output};
use rondo_sentinel::{Host, Level, ScriptExit, SocketId};

use crate::{files, logger};

/// The status with which Redis ends in a simulated failure.
const CRASH_STATUS: i32 = 99;

pub struct System {
    pub driver: Rc<RefCell<Box<dyn Driver>>>,
    pub config: Config,
    pub uses_tls: bool,
    pub path: PathBuf,
    /// The file as it was last read, in case it is removed.
    pub file: Vec<u8>,
}

impl Host for System {
    fn clock_ms(&self) -> u64 {
        self.driver.borrow().now_us() / 1000
    }

    fn log(&mut self, level: Level, text: &str) {
        match level {
            Level::Verbose => log::debug!("{text}"),
            Level::Notice => log::info!("{text}"),
            Level::Warning => log::warn!("{text}"),
        }
    }

    fn set_log_level(&mut self, name: &str) {
        if let Some(directive) = Directive::find(b"loglevel")
            && (directive.parse)(&mut self.config, name.as_bytes()).is_ok()
        {
            logger::set_level(self.config.loglevel);
        }
    }

    fn save(&mut self, state: &str) -> io::Result<()> {
        match files::read(&self.path) {
            Ok(file) => self.file = file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        files::replace(&self.path, &rondo_sentinel::file::with_state(&self.file, state))
    }

    fn crash(&mut self) {
        process::exit(CRASH_STATUS);
    }

    fn resolve(&mut self, name: &str) -> Option<IpAddr> {
        Some((name, 0).to_socket_addrs().ok()?.next()?.ip())
    }

    /// Connecting a datagram socket looks up the route and sends nothing.
    fn source_ip(&mut self, peer: SocketAddr) -> Option<IpAddr> {
        let any: IpAddr = if peer.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        Some(socket.connect(peer).and_then(|()| socket.local_addr()).ok()?.ip())
    }

    fn connect(&mut self, address: SocketAddr) -> io::Result<SocketId> {
        let mut driver = self.driver.borrow_mut();
        if self.uses_tls { driver.connect_tls(address) } else { driver.connect(address) }
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        self.driver.borrow_mut().send(socket, output);
    }

    fn close(&mut self, socket: SocketId) {
        self.driver.borrow_mut().close(socket);
    }

    fn is_executable(&self, path: &str) -> bool {
        Path::new(path).is_file() && access(path, AccessFlags::X_OK).is_ok()
    }

    /// `std::process` would leave the script with this process's signals blocked.
    fn start_script(&mut self, words: &[String]) -> io::Result<i32> {
        let words: Vec<_> = words.iter().map(|it| CString::new(&**it)).collect::<Result<_, _>>()?;
        let environment: Vec<_> = env::vars_os()
            .map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')))
            .collect::<Result<_, _>>()?;
        let mut attributes = PosixSpawnAttr::init()?;
        attributes.set_sigmask(&SigSet::empty())?;
        attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
        attributes.set_flags(
            PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
        )?;
        let actions = PosixSpawnFileActions::init()?;
        Ok(posix_spawn(words[0].as_c_str(), &actions, &attributes, &words, &environment)?.as_raw())
    }

    fn reap_script(&mut self, process: i32) -> Option<ScriptExit> {
        match waitpid(Pid::from_raw(process), Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(_, status)) => Some(ScriptExit { signal: 0, status }),
            Ok(WaitStatus::Signaled(_, it, _)) => Some(ScriptExit { signal: it as i32, status: 0 }),
            Ok(_) => None,
            // It is gone, and how it ended is not known.
            Err(_) => Some(ScriptExit::default()),
        }
    }

    fn kill_script(&mut self, process: i32) {
        if let Err(error) = kill(Pid::from_raw(process), Signal::SIGKILL) {
            log::warn!("Could not end the script with process id {process}: {error}");
        }
    }

    fn demands_login(&self) -> bool {
        !self.config.users.default_user().is_open()
    }

    fn accepts_login(&self, user: &[u8], password: &[u8]) -> bool {
        self.config.users.find(user).is_some_and(|user| user.accepts(password))
    }

    fn refusal(&self, user: &[u8], name: &str, request: Arguments) -> Option<String> {
        let user = self.config.users.find(user).expect("a Sentinel's users never change");
        super::access::refusal(user, name, &request)
    }
}
