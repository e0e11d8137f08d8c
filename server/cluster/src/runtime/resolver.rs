//! Looks up the names that some nodes announce in place of an address. A lookup can take seconds,
//! so it runs on another thread, and a connection goes to the last answer.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::thread::{self, JoinHandle};

/// Past this many names all are looked up anew, so that those of departed nodes go.
const MOST_NAMES: usize = 16_384;

#[derive(Default)]
pub struct Resolver {
    known: HashMap<String, IpAddr>,
    wanted: HashSet<String>,
    lookup: Option<JoinHandle<Vec<(String, IpAddr)>>>,
}

impl Resolver {
    pub fn resolve(&mut self, host: &str) -> Option<IpAddr> {
        host.parse().ok().or_else(|| {
            self.wanted.insert(host.to_owned());
            self.refresh();
            self.known.get(host).copied()
        })
    }

    fn refresh(&mut self) {
        if let Some(finished) = self.lookup.take_if(|lookup| lookup.is_finished()) {
            if self.known.len() > MOST_NAMES {
                self.known.clear();
            }
            self.known.extend(finished.join().unwrap_or_default());
        }
        if self.lookup.is_none() {
            let names = mem::take(&mut self.wanted);
            let work = || names.into_iter().filter_map(look_up).collect();
            // If no thread can be had, the next attempt to connect tries again.
            self.lookup = thread::Builder::new().name("resolver".to_owned()).spawn(work).ok();
        }
    }
}

fn look_up(name: String) -> Option<(String, IpAddr)> {
    let address = (&*name, 0).to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)?;
    Some((name, address.ip()))
}
