//! One io_uring behind a safe interface.
//!
//! A send never waits in the kernel: it copies what fits while it is being submitted. So its bytes
//! are only borrowed for one call, and a send that fitted needs no completion, which would end the
//! wait for the next request and cost every round trip a second system call.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem};

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

use super::buffers::{self, BufferRing};

const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 4096;
/// `MSG_WAITALL` makes a short send count as a failure, so that it is reported.
const SEND_FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_WAITALL | libc::MSG_NOSIGNAL;

pub struct Completion<'a> {
    pub tag: u64,
    /// A count, or a negated error number.
    pub result: i32,
    /// Whether the request will complete again.
    pub continues: bool,
    pub received: &'a [u8],
}

/// It must stay on the thread that made it.
pub struct Ring {
    ring: IoUring,
    buffers: BufferRing,
    enter_flags: EnterFlags,
    gathered: Gathered,
}

impl Ring {
    pub fn new() -> io::Result<Ring> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        // SAFETY: the ring defers its work, and is dropped with the buffers.
        let buffers = unsafe { BufferRing::register(&ring)? };
        let mut enter_flags = EnterFlags::GETEVENTS | EnterFlags::EXT_ARG;
        // Without this, an idle core is accounted as waiting for a disk.
        enter_flags.set(EnterFlags::NO_IOWAIT, ring.params().is_feature_no_iowait());
        // A seccomp filter may allow the setup and still deny this call.
        ring.submit()?;
        Ok(Ring { ring, buffers, enter_flags, gathered: Gathered::default() })
    }

    /// Completes each time bytes arrive, until it is cancelled or the buffers run out.
    pub fn receive(&mut self, socket: BorrowedFd, tag: u64) {
        let entry = opcode::RecvMulti::new(Fd(socket.as_raw_fd()), buffers::GROUP).build();
        // SAFETY: the request holds no pointer.
        unsafe { self.push(&entry.user_data(tag)) }
    }

    /// Completes once, with at most one buffer.
    pub fn receive_once(&mut self, socket: BorrowedFd, tag: u64) {
        let entry = opcode::Recv::new(Fd(socket.as_raw_fd()), std::ptr::null_mut(), 0);
        let entry = entry.buf_group(buffers::GROUP).build();
        // SAFETY: the kernel selects the buffer, so the request holds no pointer.
        unsafe { self.push(&entry.flags(squeue::Flags::BUFFER_SELECT).user_data(tag)) }
    }

    /// Completes each time `file` signals that it has input.
    pub fn watch_input(&mut self, file: BorrowedFd, tag: u64) {
        let entry = opcode::PollAdd::new(Fd(file.as_raw_fd()), libc::POLLIN as u32).multi(true);
        // SAFETY: the request holds no pointer.
        unsafe { self.push(&entry.build().user_data(tag)) }
    }

    /// Completes when `socket` has room to send or its peer has hung up. If it `is_lasting`, it
    /// completes again at each change, until it is cancelled.
    pub fn await_room(&mut self, socket: BorrowedFd, is_lasting: bool, tag: u64) {
        let entry = opcode::PollAdd::new(Fd(socket.as_raw_fd()), libc::POLLOUT as u32);
        // SAFETY: the request holds no pointer.
        unsafe { self.push(&entry.multi(is_lasting).build().user_data(tag)) }
    }

    /// Ends the request tagged `target`. This one completes only if it finds none.
    pub fn cancel(&mut self, target: u64, tag: u64) {
        let entry = opcode::AsyncCancel::new(target).build().flags(squeue::Flags::SKIP_SUCCESS);
        // SAFETY: the request holds no pointer.
        unsafe { self.push(&entry.user_data(tag)) }
    }

    /// Submits all requests and `sends` in one system call, which then waits up to `wait` for a
    /// completion. A send for which the next [`Ring::drain`] shows none was taken whole.
    pub fn enter<'a>(
        &mut self,
        sends: impl Iterator<Item = (BorrowedFd<'a>, u64, impl Iterator<Item = &'a [u8]>)>,
        wait: Option<Duration>,
    ) {
        let quiet =
            |entry: squeue::Entry, tag| entry.flags(squeue::Flags::SKIP_SUCCESS).user_data(tag);
        let mut gathered = mem::take(&mut self.gathered);
        for (socket, tag, mut slices) in sends {
            let socket = Fd(socket.as_raw_fd());
            let first = slices.next().unwrap_or_default();
            if let Some(second) = slices.next() {
                gathered.add(socket, tag, [first, second].into_iter().chain(slices));
            } else {
                let send = opcode::Send::new(socket, first.as_ptr(), first.len() as u32);
                // SAFETY: the bytes outlive this call, within which the send is over.
                unsafe { self.push(&quiet(send.flags(SEND_FLAGS).build(), tag)) }
            }
        }
        // The vectors no longer move, so the headers can point into them.
        let mut next = gathered.slices.as_mut_ptr();
        for (socket, tag, header) in &mut gathered.messages {
            header.msg_iov = next;
            next = next.wrapping_add(header.msg_iovlen as _);
            let send = opcode::SendMsg::new(*socket, header).flags(SEND_FLAGS as u32);
            // SAFETY: the header, its slices and their bytes outlive the submission below.
            unsafe { self.push(&quiet(send.build(), *tag)) }
        }
        self.submit(wait);
        gathered.messages.clear();
        gathered.slices.clear();
        self.gathered = gathered;
    }

    /// Reports every completion that there is.
    pub fn drain(&mut self, mut report: impl FnMut(Completion)) {
        let mut taken_count = 0;
        loop {
            for entry in self.ring.completion() {
                let (tag, result) = (entry.user_data(), entry.result());
                let buffer = cqueue::buffer_select(entry.flags());
                // SAFETY: this completion names the buffer and counts the bytes in it.
                let filled = |id| unsafe { self.buffers.filled(id, result.max(0) as usize) };
                let received = buffer.map(filled).unwrap_or_default();
                report(Completion {
                    tag,
                    result,
                    continues: cqueue::more(entry.flags()),
                    received,
                });
                taken_count += usize::from(buffer.is_some());
            }
            // A failed send may be among the completions that the queue had no room for. No
            // buffer is given back meanwhile, so new input cannot keep this loop going.
            if !self.ring.submission().cq_overflow() {
                // SAFETY: each buffer that the kernel takes is named by one completion.
                return unsafe { self.buffers.give_back(taken_count) };
            }
            self.submit(Some(Duration::ZERO));
        }
    }

    pub fn free_buffers(&mut self) {
        if self.ring.completion().is_empty() && !self.ring.submission().cq_overflow() {
            // SAFETY: every completion has been reported.
            unsafe { self.buffers.shed() }
        }
    }

    /// # Safety
    /// Whatever `entry` points to must live until the request is over.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: passed on to the caller.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.submit(Some(Duration::ZERO));
        }
    }

    /// Returns only once the kernel has taken every request.
    fn submit(&mut self, wait: Option<Duration>) {
        let must_wait = wait != Some(Duration::ZERO);
        let timeout = wait.filter(|_| must_wait).map(Timespec::from);
        let args = timeout.as_ref().map_or(SubmitArgs::new(), |t| SubmitArgs::new().timespec(t));
        loop {
            let count = self.ring.submission().len() as u32;
            let flags = self.enter_flags.bits();
            // SAFETY: `args` is the structure that `EXT_ARG` announces, and `timeout` outlives it.
            let outcome =
                unsafe { self.ring.submitter().enter(count, must_wait.into(), flags, Some(&args)) };
            if let Err(error) = outcome {
                let passing = [libc::ETIME, libc::EINTR, libc::EAGAIN, libc::EBUSY].map(Some);
                assert!(passing.contains(&error.raw_os_error()), "io_uring_enter failed: {error}");
            }
            if self.ring.submission().is_empty() {
                return;
            }
        }
    }
}

/// Room for the sends of one call that have several slices.
#[derive(Default)]
struct Gathered {
    messages: Vec<(Fd, u64, libc::msghdr)>,
    slices: Vec<libc::iovec>,
}

impl Gathered {
    fn add<'a>(&mut self, socket: Fd, tag: u64, slices: impl Iterator<Item = &'a [u8]>) {
        // SAFETY: all zeros is a header with no address and no control data.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        for slice in slices {
            let iov_base = slice.as_ptr().cast_mut().cast();
            self.slices.push(libc::iovec { iov_base, iov_len: slice.len() });
            header.msg_iovlen += 1;
        }
        self.messages.push((socket, tag, header));
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// It needs no second thread, which valgrind would not run while the ring waits. It does not
    /// look at the received bytes themselves, since valgrind cannot see the kernel write them.
    #[test]
    fn sends_of_any_shape_pass_through_every_buffer_and_back_after_shedding() {
        let mut ring = match Ring::new() {
            Ok(ring) => ring,
            Err(error) => return rondo_testkit::cannot_run(&format!("no io_uring: {error}")),
        };
        let (near, far) = UnixStream::pair().unwrap();
        ring.receive(far.as_fd(), 1);
        for step in 0..600 {
            let slices = Vec::from_iter((0..=step % 4).map(|index| vec![7; 1 + 6000 * index]));
            let send = (near.as_fd(), 2, slices.iter().map(Vec::as_slice));
            ring.enter([send].into_iter(), Some(Duration::from_secs(30)));
            let mut received_bytes = 0;
            ring.drain(|completion| {
                assert_eq!((completion.tag, completion.continues), (1, true));
                received_bytes += completion.received.to_vec().len();
            });
            assert_eq!(received_bytes, slices.concat().len());
            if step % 100 == 0 {
                ring.free_buffers();
            }
        }
    }
}
