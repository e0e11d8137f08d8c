//! One allocation that holds a key, its value and its deadline.
//!
//! ```text
//! header | key and value lengths, if wide | deadline, if any | key | string bytes, or a `Value`
//!    8                  8                          8                  (aligned to 8)
//! ```

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::{mem, slice};

use rondo_resp::number::parse_i64;

use crate::heap::{DataScope, Mover, block_bytes};
use crate::{Compressed, Content, Contents, Rope, Text, Typed, Value};

const HAS_DEADLINE: u8 = 1;
const HOLDS_VALUE: u8 = 2;
/// The key is too long for the header, and the lengths follow it.
const WIDE: u8 = 4;
/// See [`crate::Keyspace::mark`]. It is no part of the shape, and outlasts any change.
const MARKED: u8 = 8;
/// The body is a [`Compressed`].
const COMPRESSED: u8 = 16;
/// See [`crate::Keyspace::set_queued`]. It outlasts any change, like the mark.
const QUEUED: u8 = 32;
const LASTING: u8 = MARKED | QUEUED;

const WORD: usize = 8;
/// Redis calls a string `embstr` if it fits in one cache line with its key and their headers.
const EMBEDDED_MAX: usize = 41;

#[derive(Default)]
#[repr(C)]
struct Header {
    flags: u8,
    key_len: u8,
    body_len: u16,
    access: u32,
}

/// The width of an entry's access field.
pub const ACCESS_BITS: u32 = u32::BITS;

const _: () = assert!(size_of::<Header>() == WORD && align_of::<Value>() <= WORD);

/// Where the parts of an entry lie.
#[derive(Clone, Copy)]
struct Shape {
    flags: u8,
    key_len: usize,
    body_len: usize,
}

impl Shape {
    #[inline]
    fn new(key_len: usize, contents: &Contents, has_deadline: bool) -> Shape {
        let (flags, body_len) = match contents {
            Contents::Bytes(bytes) => (0, bytes.len()),
            Contents::Value(_) => (HOLDS_VALUE, size_of::<Value>()),
        };
        let flags = flags | if has_deadline { HAS_DEADLINE } else { 0 };
        let narrow = Shape { flags, key_len, body_len };
        if key_len <= u8::MAX.into() && body_len <= u16::MAX.into() {
            return narrow;
        }
        assert!(u32::try_from(key_len | body_len).is_ok(), "an argument is shorter than 4 GiB");
        Shape { flags: flags | WIDE, ..narrow }
    }

    #[inline]
    fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    fn deadline_offset(self) -> usize {
        WORD + WORD * usize::from(self.has(WIDE))
    }

    #[inline]
    fn key_offset(self) -> usize {
        self.deadline_offset() + WORD * usize::from(self.has(HAS_DEADLINE))
    }

    #[inline]
    fn body_offset(self) -> usize {
        let key_end = self.key_offset() + self.key_len;
        if self.has(HOLDS_VALUE) { key_end.next_multiple_of(WORD) } else { key_end }
    }

    #[inline]
    fn bytes(self) -> usize {
        self.body_offset() + self.body_len
    }

    #[inline]
    fn block_bytes(self) -> usize {
        block_bytes(self.bytes())
    }

    /// The whole block, so that any shape of the same [`Shape::block_bytes`] can take its place.
    #[inline]
    fn layout(self) -> Layout {
        // SAFETY: the lengths are below 4 GiB, so the size is far from overflowing.
        unsafe { Layout::from_size_align_unchecked(self.block_bytes(), WORD) }
    }

    #[inline]
    fn allocate(self) -> NonNull<u8> {
        let _data = DataScope::enter();
        // SAFETY: every shape has a header, so the size is not zero.
        let start = unsafe { alloc::alloc(self.layout()) };
        NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(self.layout()))
    }
}

/// A view of an entry.
#[derive(Clone, Copy)]
pub struct EntryRef<'a> {
    /// An entry that is live and unchanged for `'a`.
    start: NonNull<u8>,
    lifetime: PhantomData<&'a Value>,
}

impl<'a> EntryRef<'a> {
    /// # Safety
    /// `address` is that of an entry that is live and unchanged for `'a`.
    #[inline]
    pub(crate) unsafe fn at(address: usize) -> Self {
        // SAFETY: a live entry is not at null.
        let address = unsafe { NonZeroUsize::new_unchecked(address) };
        EntryRef { start: NonNull::with_exposed_provenance(address), lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        let shape = self.shape();
        // SAFETY: the shape says where the key lies.
        unsafe { slice::from_raw_parts(self.part(shape.key_offset()), shape.key_len) }
    }

    /// Most keys are compared in two or three loads, for less than a call of `memcmp` costs.
    #[inline(always)]
    pub fn has_key(self, key: &[u8]) -> bool {
        #[inline(always)]
        fn ends_agree<const N: usize>(own: &[u8], key: &[u8]) -> bool {
            own.first_chunk::<N>() == key.first_chunk() && own.last_chunk::<N>() == key.last_chunk()
        }
        let own = self.key();
        own.len() == key.len()
            && match key.len() {
                8..16 => ends_agree::<8>(own, key),
                16..=32 => ends_agree::<16>(own, key),
                _ => own == key,
            }
    }

    #[inline(always)]
    pub fn content(self) -> Content<'a> {
        let shape = self.shape();
        // SAFETY: the shape says where the body lies and what it is.
        unsafe {
            let body = || slice::from_raw_parts(self.part(shape.body_offset()), shape.body_len);
            if !shape.has(HOLDS_VALUE | COMPRESSED) {
                Content::Inline(body())
            } else if shape.has(HOLDS_VALUE) {
                Content::Value(&*self.part(shape.body_offset()))
            } else {
                Content::Compressed(Compressed(body()))
            }
        }
    }

    #[inline(always)]
    pub fn is_compressed(self) -> bool {
        self.header().flags & COMPRESSED != 0
    }

    #[inline(always)]
    pub fn compressed(self) -> Option<Compressed<'a>> {
        match self.is_compressed().then(|| self.content()) {
            Some(Content::Compressed(compressed)) => Some(compressed),
            _ => None,
        }
    }

    /// The value, if it is a string that lies in the entry.
    #[inline(always)]
    pub fn inline(self) -> Option<&'a [u8]> {
        match self.content() {
            Content::Inline(bytes) => Some(bytes),
            Content::Value(_) | Content::Compressed(_) => None,
        }
    }

    /// The value, if it is a `T` and not inline.
    #[inline(always)]
    pub fn object<T: Typed>(self) -> Option<&'a T> {
        if let Content::Value(value) = self.content() { T::of(value) } else { None }
    }

    /// The value, if it is a string.
    #[inline(always)]
    pub fn text(self) -> Option<Text<'a>> {
        self.content().text()
    }

    /// When the key expires, in Unix milliseconds.
    #[inline]
    pub fn deadline_ms(self) -> Option<u64> {
        let shape = self.shape();
        // SAFETY: the flag says that there is a deadline.
        shape.has(HAS_DEADLINE).then(|| unsafe { *self.part(shape.deadline_offset()) })
    }

    /// When the key or the first of its elements expires.
    #[inline(always)]
    pub fn due_ms(self) -> Option<u64> {
        if self.header().flags & (HAS_DEADLINE | HOLDS_VALUE) == 0 {
            return None;
        }
        match self.content() {
            Content::Inline(_) | Content::Compressed(_) => self.deadline_ms(),
            Content::Value(value) => value.due_ms(self.deadline_ms()),
        }
    }

    #[inline]
    pub fn is_marked(self) -> bool {
        self.header().flags & MARKED != 0
    }

    #[inline]
    pub fn is_queued(self) -> bool {
        self.header().flags & QUEUED != 0
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        self.start.expose_provenance().get()
    }

    /// [`ACCESS_BITS`] bits on when or how often the key was used.
    #[inline]
    pub fn access(self) -> u32 {
        self.header().access
    }

    /// The name that `OBJECT ENCODING` gives.
    pub fn encoding(self) -> &'static str {
        match self.content() {
            Content::Inline(bytes) if parse_i64(bytes).is_some() => "int",
            Content::Inline(bytes) if self.key().len() + bytes.len() <= EMBEDDED_MAX => "embstr",
            Content::Inline(_) => "raw",
            Content::Value(value) => value.encoding(),
            Content::Compressed(compressed) => compressed.encoding(),
        }
    }

    /// The bytes that the key and its value take, with a word for their place in the table.
    pub fn memory_bytes(self) -> usize {
        WORD + self.heap_bytes()
    }

    pub(crate) fn heap_bytes(self) -> usize {
        let outside = match self.content() {
            Content::Inline(_) | Content::Compressed(_) => 0,
            Content::Value(value) => value.heap_bytes(),
        };
        self.shape().block_bytes() + outside
    }

    #[inline]
    fn header(self) -> &'a Header {
        // SAFETY: an entry starts with its header.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline(always)]
    fn shape(self) -> Shape {
        let &Header { flags, key_len, body_len, .. } = self.header();
        if flags & WIDE == 0 {
            return Shape { flags, key_len: key_len.into(), body_len: body_len.into() };
        }
        // SAFETY: a wide entry's lengths follow its header.
        let [key_len, body_len] = unsafe { *self.part::<[u32; 2]>(WORD) };
        Shape { flags, key_len: key_len as usize, body_len: body_len as usize }
    }

    #[inline]
    fn part<T>(self, offset: usize) -> *mut T {
        self.start.as_ptr().wrapping_add(offset).cast()
    }
}

/// A copy of a compressed entry with its plain value, outside any table.
pub struct Expanded {
    address: usize,
    bytes: usize,
}

impl Expanded {
    pub(crate) fn new(original: EntryRef, contents: Contents) -> Self {
        let mut bytes = 0;
        let mut copy = EntryMut::new(&mut bytes, original.key(), contents, original.deadline_ms());
        copy.set_access(original.access());
        Expanded { address: copy.address(), bytes }
    }

    #[inline]
    pub fn entry(&self) -> EntryRef<'_> {
        // SAFETY: this owns the entry, and never changes it.
        unsafe { EntryRef::at(self.address) }
    }
}

impl Drop for Expanded {
    fn drop(&mut self) {
        // SAFETY: this owns the entry, and no view of it is left.
        unsafe { EntryMut::at(self.address, &mut self.bytes) }.release();
    }
}

/// An entry that can be read, and have its use recorded.
pub struct Visit<'a>(pub(crate) EntryMut<'a>);

impl Visit<'_> {
    #[inline(always)]
    pub fn entry(&self) -> EntryRef<'_> {
        self.0.view()
    }

    #[inline(always)]
    pub fn set_access(&mut self, access: u32) {
        self.0.set_access(access);
    }
}

/// Sole access to an entry, and to its owner's sum of the entries' blocks. A change may move the
/// entry, so its owner reads [`EntryMut::address`] afterwards.
pub(crate) struct EntryMut<'a> {
    entry: EntryRef<'a>,
    owner_bytes: &'a mut usize,
}

impl<'a> EntryMut<'a> {
    /// # Safety
    /// `address` is that of a live entry, which nothing else reaches for `'a`.
    #[inline]
    pub unsafe fn at(address: usize, owner_bytes: &'a mut usize) -> Self {
        // SAFETY: the contract. No view made from this one is held across a change.
        EntryMut { entry: unsafe { EntryRef::at(address) }, owner_bytes }
    }

    #[inline]
    pub fn new(
        owner_bytes: &'a mut usize,
        key: &[u8],
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Self {
        let shape = Shape::new(key.len(), &contents, deadline_ms.is_some());
        let start = shape.allocate();
        *owner_bytes += shape.block_bytes();
        let mut new = EntryMut { entry: EntryRef { start, lifetime: PhantomData }, owner_bytes };
        // SAFETY: the block is fresh and has room for the shape.
        unsafe {
            start.cast().write(Header::default());
            start
                .add(shape.key_offset())
                .as_ptr()
                .copy_from_nonoverlapping(key.as_ptr(), key.len());
            new.fill(shape, contents, deadline_ms);
        }
        new
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.entry.address()
    }

    #[inline(always)]
    pub fn view(&self) -> EntryRef<'_> {
        self.entry
    }

    #[inline(always)]
    pub fn into_view(self) -> EntryRef<'a> {
        self.entry
    }

    #[inline]
    pub fn set_access(&mut self, access: u32) {
        // SAFETY: access is sole.
        unsafe { (*self.entry.part::<Header>(0)).access = access }
    }

    /// Moves the entry, unchanged, to another block if `mover` wants that.
    #[inline]
    pub fn compact(&mut self, mover: &mut Mover) {
        let (old, shape) = (self.entry.start, self.entry.shape());
        if mover.takes(self.address(), shape.bytes()) {
            self.entry.start = shape.allocate();
            // SAFETY: the new block is fresh and as large. Whatever the entry owns moves with its
            // bytes, and the old block is not used again.
            unsafe {
                self.entry.start.copy_from_nonoverlapping(old, shape.bytes());
                alloc::dealloc(old.as_ptr(), shape.layout());
            }
        }
    }

    #[inline]
    pub fn set_marked(&mut self, is_marked: bool) {
        self.set_flags(MARKED, if is_marked { MARKED } else { 0 });
    }

    #[inline]
    pub fn set_queued(&mut self, is_queued: bool) {
        self.set_flags(QUEUED, if is_queued { QUEUED } else { 0 });
    }

    /// Makes `body` the compressed value, and gives back the old one, unless that was inline.
    pub fn replace_compressed(&mut self, body: &[u8]) -> Option<Value> {
        let value = self.replace(Contents::Bytes(body), self.entry.deadline_ms());
        self.set_flags(COMPRESSED, COMPRESSED);
        value
    }

    /// Counts a read of a compressed value, and returns how many there have been.
    pub fn count_read(&mut self) -> u8 {
        let shape = self.entry.shape();
        assert!(shape.has(COMPRESSED));
        let body = self.entry.part(shape.body_offset());
        // SAFETY: a compressed body is plain bytes, and access is sole.
        Compressed::count_read(unsafe { slice::from_raw_parts_mut(body, shape.body_len) })
    }

    /// `mask` has no flag that decides where the parts lie.
    #[inline]
    fn set_flags(&mut self, mask: u8, flags: u8) {
        let flags = self.entry.header().flags & !mask | flags & mask;
        // SAFETY: access is sole.
        unsafe { (*self.entry.part::<Header>(0)).flags = flags }
    }

    /// Gives back the old value, unless that was inline.
    #[inline(always)]
    pub fn replace(&mut self, contents: Contents, deadline_ms: Option<u64>) -> Option<Value> {
        let old = self.entry.shape();
        let new = Shape::new(old.key_len, &contents, deadline_ms.is_some());
        if new.key_offset() != old.key_offset() || new.block_bytes() != old.block_bytes() {
            return self.relocate(contents, deadline_ms);
        }
        // SAFETY: the old value is moved out and then overwritten. The new shape has the same
        // block size and leaves the key where it is.
        unsafe {
            let value = self.value().map(|value| value.read());
            self.fill(new, contents, deadline_ms);
            value
        }
    }

    pub fn set_deadline(&mut self, deadline_ms: Option<u64>) {
        let shape = self.entry.shape();
        match (shape.has(HAS_DEADLINE), deadline_ms) {
            (false, None) => {}
            // SAFETY: the entry has a deadline, and access is sole.
            (true, Some(new)) => unsafe { *self.entry.part(shape.deadline_offset()) = new },
            _ => {
                let contents = match self.entry.content() {
                    Content::Inline(bytes) | Content::Compressed(Compressed(bytes)) => {
                        Contents::Bytes(bytes)
                    }
                    Content::Value(_) => {
                        // SAFETY: the body is a value, and access is sole.
                        let value = unsafe { &mut *self.entry.part(shape.body_offset()) };
                        Contents::Value(mem::replace(value, Rope::default().into()))
                    }
                };
                self.relocate(contents, deadline_ms);
                self.set_flags(COMPRESSED, shape.flags);
            }
        }
    }

    /// Turns an inline string into a rope.
    #[cold]
    pub fn unpack(&mut self) {
        if let Content::Inline(bytes) = self.entry.content() {
            self.replace(Contents::Value(Rope::from(bytes).into()), self.entry.deadline_ms());
        }
    }

    /// The value, unless it is inline.
    #[inline]
    pub fn into_value(self) -> Option<&'a mut Value> {
        // SAFETY: access is sole for `'a`.
        self.value().map(|value| unsafe { &mut *value })
    }

    /// Frees the entry and gives back its value, unless that was inline.
    #[inline]
    pub fn release(self) -> Option<Value> {
        let layout = self.entry.shape().layout();
        *self.owner_bytes -= layout.size();
        // SAFETY: the entry was allocated with this layout, and is consumed here.
        unsafe {
            let value = self.value().map(|value| value.read());
            alloc::dealloc(self.entry.start.as_ptr(), layout);
            value
        }
    }

    /// Builds a new entry before it frees the old one, so `contents` may lie in the old one.
    fn relocate(&mut self, contents: Contents, deadline_ms: Option<u64>) -> Option<Value> {
        let old = self.entry;
        self.entry.start =
            EntryMut::new(self.owner_bytes, old.key(), contents, deadline_ms).entry.start;
        self.set_access(old.access());
        self.set_flags(LASTING, old.header().flags);
        EntryMut { entry: old, owner_bytes: self.owner_bytes }.release()
    }

    #[inline]
    fn value(&self) -> Option<*mut Value> {
        let shape = self.entry.shape();
        shape.has(HOLDS_VALUE).then(|| self.entry.part(shape.body_offset()))
    }

    /// Writes all but the key, the lasting flags and the access field.
    ///
    /// # Safety
    /// `shape` was made from these arguments and fits the block, and `contents` lies elsewhere.
    #[inline]
    unsafe fn fill(&mut self, shape: Shape, contents: Contents, deadline_ms: Option<u64>) {
        let entry = self.entry;
        // SAFETY: every part lies within the shape, aligned as its type needs.
        unsafe {
            let header = &mut *entry.part::<Header>(0);
            header.flags = shape.flags | header.flags & LASTING;
            if shape.has(WIDE) {
                *entry.part(WORD) = [shape.key_len as u32, shape.body_len as u32];
            } else {
                (header.key_len, header.body_len) = (shape.key_len as u8, shape.body_len as u16);
            }
            if let Some(deadline_ms) = deadline_ms {
                *entry.part(shape.deadline_offset()) = deadline_ms;
            }
            let body = entry.part::<u8>(shape.body_offset());
            match contents {
                Contents::Bytes(text) => body.copy_from_nonoverlapping(text.as_ptr(), text.len()),
                Contents::Value(value) => body.cast::<Value>().write(value),
            }
        }
    }
}
