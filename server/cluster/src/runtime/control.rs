//! The control thread: it moves the bus's bytes, keeps its time and writes its file.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering;
use std::time::Duration;

use rondo_engine::Task;
use rondo_engine::io::{Driver, Events};
use rondo_model::client::ClientFlags;
use rondo_model::{Endpoints, SocketId};
use rondo_resp::Output;
use rondo_sequence::ShardSet;
use rondo_shard::subscriber_table::Topic;

use super::resolver::Resolver;
use super::{ClusterRuntime, lock};
use crate::protocol::{Bus, BusOutput, LinkAction, LinkId, Message, TICK_MS};

/// During a manual failover clients wait for the replica to see that it has caught up.
const MANUAL_FAILOVER_WAIT_MS: u64 = 2;
/// What may pile up for busy cores. Past it, other nodes' messages are dropped.
const MOST_UNDELIVERED_BYTES: usize = 256 << 20;

impl ClusterRuntime {
    /// Makes the calling thread the control thread. Call this once the data is loaded.
    /// `on_tick` is called outside all locks.
    pub fn run(&self, driver: &mut dyn Driver, mut on_tick: impl FnMut()) {
        let this = self.shared();
        self.server.in_sequence(move |cx| {
            this.account_for_keys(cx);
            this.install(cx);
        });
        let mut sockets = LinkSockets::new(driver);
        let (mut tick_ms, mut wait_ms, mut is_saved, mut is_synced) = (0, 0, true, true);
        while !self.server.is_stopping() {
            let mut events = EventBuffer::default();
            sockets.driver.poll(Some(Duration::from_millis(wait_ms)), &mut events);

            sockets.is_protected = self.server.config().is_protected();
            // The waiters are taken first, so that the file text below is sure to hold their
            // changes.
            let waiters = std::mem::take(&mut *lock(&self.save_waiters));
            let (mut store, mut bus) = (lock(&self.store), self.informed_bus());
            events
                .0
                .into_iter()
                .for_each(|(socket, event)| sockets.handle_event(&mut bus, socket, event));
            sockets.broken.drain(..).for_each(|link| bus.close(link));
            let is_tick = bus.now_ms >= tick_ms;
            if is_tick {
                tick_ms = bus.now_ms + TICK_MS;
                bus.tick();
            }
            let BusOutput { must_save, must_sync, actions, messages, has_news } = bus.take_output();
            let syncs = must_sync || !is_saved || !is_synced && is_tick;
            let is_save_due =
                must_save || !is_synced && is_tick || !is_saved && !waiters.is_empty();
            let file = is_save_due.then(|| bus.file_text());
            let uses_tls = bus.rules().uses_tls;
            wait_ms = if bus.is_in_manual_failover() {
                MANUAL_FAILOVER_WAIT_MS
            } else {
                tick_ms - bus.now_ms
            };
            drop(bus);

            if let Some(outcome) = file.map(|text| store(text.as_bytes(), syncs)) {
                if let (true, Err(error)) = (is_saved, &outcome) {
                    log::error!("The bus is silent until its file can be written: {error}");
                }
                is_saved = outcome.is_ok();
                is_synced = is_saved && syncs;
                *lock(&self.save_failure) = outcome.err().map(|error| error.to_string());
            }
            let failure = lock(&self.save_failure).clone();
            waiters.into_iter().for_each(|waiter| waiter(failure.clone()));
            drop(store);
            actions.into_iter().for_each(|action| sockets.act(action, uses_tls, is_saved));
            self.deliver(messages);
            if has_news || is_tick && self.awaits_deletion() {
                self.queue_install();
            }
            if is_tick {
                on_tick();
            }
        }
    }

    fn awaits_deletion(&self) -> bool {
        self.has_stale_keys.load(Ordering::Relaxed) || !lock(&self.postponed).is_empty()
    }

    /// Subscribers rely on missing no message while they stay connected. So once messages are
    /// dropped they are disconnected, as they are when their own buffers overflow.
    fn disconnect_subscribers(&self) {
        if self.has_dropped_messages.swap(true, Ordering::AcqRel) {
            return;
        }
        log::warn!(
            "Disconnecting all subscribers: the cores are too busy for other nodes' messages"
        );
        let this = self.shared();
        self.server.in_sequence(move |cx| {
            this.has_dropped_messages.store(false, Ordering::Release);
            for entry in this.server.clients.iter() {
                if entry.value().flags().contains(ClientFlags::SUBSCRIBED) {
                    cx.kill(entry.value());
                }
            }
        });
    }

    fn deliver(&self, messages: Vec<Message>) {
        let size = |it: &Message| size_of::<Message>() + it.channel.len() + it.payload.len();
        let byte_count = messages.iter().map(size).sum();
        if byte_count == 0 {
            return;
        }
        if self.undelivered_bytes.load(Ordering::Relaxed) > MOST_UNDELIVERED_BYTES {
            return self.disconnect_subscribers();
        }
        self.undelivered_bytes.fetch_add(byte_count, Ordering::Relaxed);
        let this = self.shared();
        self.server.submit(Task::publishing(ShardSet::of(0), move |cx| {
            for Message { channel, payload, is_sharded } in messages {
                let topic = if is_sharded { Topic::ShardChannel } else { Topic::Channel };
                cx.publish(topic, &channel, &payload);
            }
            this.undelivered_bytes.fetch_sub(byte_count, Ordering::Relaxed);
        }));
    }
}

/// The socket of each link.
struct LinkSockets<'a> {
    driver: &'a mut dyn Driver,
    resolver: Resolver,
    links: HashMap<SocketId, LinkId>,
    sockets: HashMap<LinkId, SocketId>,
    /// Links that the bus has yet to hear are lost.
    broken: Vec<LinkId>,
    /// Protected mode keeps other hosts out. The bus needs that as much as the client port does:
    /// whoever joins it can take the slots, and make this node its replica.
    is_protected: bool,
    /// A node that is refused tries again on every tick, so only the first refusal is logged.
    has_refused: bool,
}

impl<'a> LinkSockets<'a> {
    fn new(driver: &'a mut dyn Driver) -> Self {
        let (resolver, links, sockets, broken) = Default::default();
        LinkSockets {
            driver,
            resolver,
            links,
            sockets,
            broken,
            is_protected: true,
            has_refused: false,
        }
    }

    fn handle_event(&mut self, bus: &mut Bus, socket: SocketId, event: SocketEvent) {
        match (event, self.links.get(&socket)) {
            (SocketEvent::Opened { peer, is_local: false, .. }, _) if self.is_protected => {
                if !std::mem::replace(&mut self.has_refused, true) {
                    log::warn!(
                        "Protected mode keeps {peer} off the cluster bus. For a cluster of several \
                         hosts, set a password or `protected-mode no`"
                    );
                }
                self.driver.close(socket);
            }
            (SocketEvent::Opened { peer, local, .. }, _) => {
                self.pair(bus.accepted(peer, local), socket)
            }
            (SocketEvent::Received(bytes), Some(&link)) => bus.received(link, &bytes),
            (SocketEvent::Sent(byte_count), Some(&link)) => bus.sent(link, byte_count),
            (SocketEvent::Ended, Some(&link)) => bus.close(link),
            (_, None) => {}
        }
    }

    /// Nothing is sent while the file is behind, since a packet might hold a vote or an epoch
    /// that a restart would forget.
    fn act(&mut self, action: LinkAction, uses_tls: bool, may_send: bool) {
        match action {
            LinkAction::Connect { link, host, port } => match self.connect(&host, port, uses_tls) {
                Some(socket) => self.pair(link, socket),
                None => self.broken.push(link),
            },
            LinkAction::Send(link, _) if !may_send => self.broken.push(link),
            LinkAction::Send(link, packet) => {
                if let Some(&socket) = self.sockets.get(&link) {
                    let mut output = Output::default();
                    output.push_chunk(&packet);
                    self.driver.send(socket, &mut output);
                }
            }
            LinkAction::Close(link) => {
                if let Some(socket) = self.sockets.remove(&link) {
                    self.links.remove(&socket);
                    self.driver.close(socket);
                }
            }
        }
    }

    fn connect(&mut self, host: &str, port: u16, uses_tls: bool) -> Option<SocketId> {
        let address = SocketAddr::new(self.resolver.resolve(host)?, port);
        match uses_tls {
            true => self.driver.connect_tls(address).ok(),
            false => self.driver.connect(address).ok(),
        }
    }

    fn pair(&mut self, link: LinkId, socket: SocketId) {
        self.links.insert(socket, link);
        self.sockets.insert(link, socket);
    }
}

enum SocketEvent {
    Opened { peer: IpAddr, local: IpAddr, is_local: bool },
    Received(Vec<u8>),
    Sent(usize),
    Ended,
}

/// Holds the events of one poll, since the bus must not be locked while the thread waits.
#[derive(Default)]
struct EventBuffer(Vec<(SocketId, SocketEvent)>);

impl Events for EventBuffer {
    fn opened(&mut self, socket: SocketId, endpoints: Endpoints) {
        let ip = |end: &str| end.parse().map(|end: SocketAddr| end.ip());
        let ends = ip(&endpoints.peer).and_then(|peer| Ok((peer, ip(&endpoints.local)?)));
        let unknown = IpAddr::from([0; 4]);
        let (peer, local) = ends.clone().unwrap_or((unknown, unknown));
        self.0.push((socket, SocketEvent::Opened { peer, local, is_local: endpoints.is_local }));
        if ends.is_err() {
            self.ended(socket);
        }
    }

    fn received(&mut self, socket: SocketId, bytes: &[u8]) {
        self.0.push((socket, SocketEvent::Received(bytes.to_vec())));
    }

    fn sent(&mut self, socket: SocketId, byte_count: usize) {
        self.0.push((socket, SocketEvent::Sent(byte_count)));
    }

    fn ended(&mut self, socket: SocketId) {
        self.0.push((socket, SocketEvent::Ended));
    }

    fn failed(&mut self, socket: SocketId) {
        self.ended(socket);
    }
}
