//! One core's sockets, in memory.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rondo_engine::io::{Driver, Events, Waker};
use rondo_model::{Endpoints, SocketId};
use rondo_resp::Output;

use crate::scheduler;

enum SocketEvent {
    Opened,
    Received(Vec<u8>),
    Sent(usize),
    Failed,
}

#[derive(Default)]
pub struct State {
    events: Vec<(SocketId, SocketEvent)>,
    /// What each socket has sent, or `None` once the core has closed it.
    outputs: Vec<Option<Vec<u8>>>,
    is_woken: bool,
    /// Until when the core waits in its poll.
    pub alarm_us: Option<u64>,
}

impl State {
    pub fn open(&mut self) -> SocketId {
        self.events.push((self.outputs.len(), SocketEvent::Opened));
        self.outputs.push(Some(Vec::new()));
        self.outputs.len() - 1
    }

    pub fn write(&mut self, socket: SocketId, bytes: &[u8]) {
        self.events.push((socket, SocketEvent::Received(bytes.to_vec())));
    }

    pub fn cut(&mut self, socket: SocketId) {
        self.events.push((socket, SocketEvent::Failed));
    }

    pub fn read(&mut self, socket: SocketId) -> Vec<u8> {
        self.outputs[socket].as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn is_runnable(&self, now_us: u64) -> bool {
        self.is_woken
            || !self.events.is_empty()
            || self.alarm_us.is_none_or(|alarm_us| alarm_us <= now_us)
    }
}

#[derive(Clone)]
pub struct MemoryDriver {
    state: Arc<Mutex<State>>,
    clock_us: Arc<AtomicU64>,
    wall_offset_us: Arc<AtomicI64>,
}

impl MemoryDriver {
    pub fn new(clock_us: &Arc<AtomicU64>, wall_offset_us: &Arc<AtomicI64>) -> MemoryDriver {
        MemoryDriver {
            state: Arc::default(),
            clock_us: Arc::clone(clock_us),
            wall_offset_us: Arc::clone(wall_offset_us),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no core panics with the lock")
    }
}

impl Waker for MemoryDriver {
    fn wake(&self) {
        scheduler::yield_now();
        self.state().is_woken = true;
    }
}

impl Driver for MemoryDriver {
    fn poll(&mut self, wait: Option<Duration>, events: &mut dyn Events) {
        let now_us = self.clock_us.load(Ordering::Relaxed);
        self.state().alarm_us =
            Some(wait.map_or(u64::MAX, |wait| now_us + wait.as_micros() as u64));
        scheduler::yield_now();
        let mut state = self.state();
        (state.alarm_us, state.is_woken) = (None, false);
        for (socket, event) in std::mem::take(&mut state.events) {
            match event {
                _ if state.outputs[socket].is_none() => {}
                SocketEvent::Opened => {
                    events.opened(socket, Endpoints { is_local: true, ..Endpoints::default() })
                }
                SocketEvent::Received(bytes) => events.received(socket, &bytes),
                SocketEvent::Sent(byte_count) => events.sent(socket, byte_count),
                SocketEvent::Failed => events.failed(socket),
            }
        }
    }

    fn connect(&mut self, _: SocketAddr) -> io::Result<SocketId> {
        Err(io::ErrorKind::NetworkUnreachable.into())
    }

    fn send(&mut self, socket: SocketId, output: &mut Output) {
        let mut state = self.state();
        state.outputs[socket]
            .as_mut()
            .expect("the socket is open")
            .extend_from_slice(&output.contiguous());
        state.events.push((socket, SocketEvent::Sent(output.len())));
        output.clear();
    }

    /// Does nothing. A driver may still report bytes that were already on their way, and in a
    /// simulation all bytes are.
    fn set_receiving(&mut self, _: SocketId, _: bool) {}

    fn close(&mut self, socket: SocketId) {
        self.state().outputs[socket] = None;
    }

    fn now_us(&self) -> u64 {
        let offset_us = self.wall_offset_us.load(Ordering::Relaxed);
        self.clock_us.load(Ordering::Relaxed).saturating_add_signed(offset_us)
    }
}
