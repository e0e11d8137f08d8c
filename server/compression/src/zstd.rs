//! The binding to zstd.
//!
//! The safe crates cannot size a dictionary's search tables, which would take a tenth of a small
//! limit, nor train in one pass or for a chosen search.
//!
//! A *payload* is the one block of a frame, without the nine bytes of headers that would be the
//! same for all. One that is as long as the value is the value itself.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rondo_store::Dictionary;
use zstd_sys::ZSTD_dictContentType_e::{ZSTD_dct_fullDict, ZSTD_dct_rawContent};
use zstd_sys::ZSTD_dictLoadMethod_e::ZSTD_dlm_byRef;
use zstd_sys::*;

pub const BLOCK_MAX_BYTES: usize = 128 * 1024;
/// The magic number, no options, and a window of 512 KiB.
const FRAME_HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 9 << 3];
const WINDOW_LOG: u32 = 19;
const LEVEL_WITHOUT_DICTIONARY: i32 = 3;
/// Matches of four bytes make text a tenth smaller than the five of most levels.
const MATCH_LEAST_BYTES: u32 = 4;

/// How hard the compressor looks for matches. Reading is as fast either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Quick,
    /// It takes three times as long.
    Deep,
}

impl Search {
    /// The tables take four to six times the dictionary's bytes.
    fn parameters(self, dictionary_bytes: usize) -> ZSTD_compressionParameters {
        let log = dictionary_bytes.next_power_of_two().ilog2().max(12);
        let (strategy, chain_log, search_log) = match self {
            Search::Quick => (ZSTD_strategy::ZSTD_dfast, log - 1, 1),
            Search::Deep => (ZSTD_strategy::ZSTD_lazy, log, 3),
        };
        ZSTD_compressionParameters {
            windowLog: WINDOW_LOG,
            chainLog: chain_log,
            hashLog: log - 1,
            searchLog: search_log,
            minMatch: MATCH_LEAST_BYTES,
            targetLength: 0,
            strategy,
        }
    }

    /// The trainer fits the entropy tables to a level, and what a level means depends on the sizes.
    fn nearest_level(self, value_bytes: usize, dictionary_bytes: usize) -> i32 {
        let strategy = self.parameters(dictionary_bytes).strategy as u32;
        let distance = |&level: &i32| {
            // SAFETY: it has no preconditions.
            let it = unsafe { ZSTD_getCParams(level, value_bytes as u64, dictionary_bytes) };
            (it.minMatch != MATCH_LEAST_BYTES, strategy.abs_diff(it.strategy as u32))
        };
        (1..=8).min_by_key(distance).unwrap_or_default()
    }
}

/// The memory of the dictionaries and their number, including retired ones that values still need.
#[derive(Default)]
pub struct Footprint {
    bytes: AtomicUsize,
    count: AtomicUsize,
}

impl Footprint {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }
}

/// A part of a [`Footprint`], until it is dropped.
struct Charge {
    footprint: Arc<Footprint>,
    bytes: usize,
    count: usize,
}

impl Charge {
    fn new(footprint: &Arc<Footprint>, bytes: usize, count: usize) -> Self {
        footprint.bytes.fetch_add(bytes, Relaxed);
        footprint.count.fetch_add(count, Relaxed);
        Charge { footprint: Arc::clone(footprint), bytes, count }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.footprint.bytes.fetch_sub(self.bytes, Relaxed);
        self.footprint.count.fetch_sub(self.count, Relaxed);
    }
}

/// The half of a dictionary that reads. It outlives its [`Codec`] for as long as values need it.
struct Decoder {
    /// Null if there is no dictionary. It points into `content`.
    prepared: *mut ZSTD_DDict,
    content: Vec<u8>,
    charge: OnceLock<Charge>,
}

/// One way to compress values: with a dictionary, or without.
pub struct Codec {
    /// Null if there is no dictionary. It points into the decoder's content.
    prepared: *mut ZSTD_CDict,
    decoder: Arc<Decoder>,
    dictionary: Arc<dyn Dictionary>,
    charge: OnceLock<Charge>,
}

// SAFETY: zstd only reads a prepared dictionary, and lets any number of threads do so.
unsafe impl Send for Decoder {}
// SAFETY: as above.
unsafe impl Sync for Decoder {}
// SAFETY: as above.
unsafe impl Send for Codec {}
// SAFETY: as above.
unsafe impl Sync for Codec {}

/// Compresses each value alone.
impl Default for Codec {
    fn default() -> Self {
        Codec::new(ptr::null_mut(), ptr::null_mut(), Vec::new())
    }
}

impl Codec {
    /// Takes any bytes as a dictionary. That is quick, and not as good as training.
    pub fn untrained(content: Vec<u8>) -> Option<Codec> {
        Codec::prepare(content, ZSTD_dct_rawContent, Search::Quick)
    }

    /// Takes about 15 ms for each megabyte of `values`, and fails if they are too few.
    pub fn train(values: &[&[u8]], dictionary_bytes: usize, search: Search) -> Option<Codec> {
        let (joined, lens) = (values.concat(), Vec::from_iter(values.iter().map(|it| it.len())));
        let level = search.nearest_level(joined.len().checked_div(lens.len())?, dictionary_bytes);
        let parameters = ZDICT_fastCover_params_t {
            // The dictionary is made of pieces of `k` bytes, chosen by their runs of `d` bytes.
            k: 300,
            d: 8,
            // The counts of those runs have 2^f places.
            f: 17,
            steps: 0,
            nbThreads: 0,
            splitPoint: 1.0,
            accel: 1,
            shrinkDict: 0,
            shrinkDictMaxRegression: 0,
            zParams: ZDICT_params_t { compressionLevel: level, notificationLevel: 0, dictID: 0 },
        };
        let mut content = vec![0; dictionary_bytes];
        // SAFETY: each pointer comes with its length, and the lengths add up to that of `joined`.
        let len = checked(unsafe {
            ZDICT_trainFromBuffer_fastCover(
                content.as_mut_ptr().cast(),
                content.len(),
                joined.as_ptr().cast(),
                lens.as_ptr(),
                lens.len().try_into().ok()?,
                parameters,
            )
        })?;
        Codec::prepare(content[..len].to_vec(), ZSTD_dct_fullDict, search)
    }

    fn prepare(content: Vec<u8>, format: ZSTD_dictContentType_e, search: Search) -> Option<Codec> {
        let (start, len) = (content.as_ptr().cast(), content.len());
        let parameters = search.parameters(len);
        // SAFETY: the content stays in place and unchanged until both are freed.
        let (compressing, reading) = unsafe {
            (
                ZSTD_createCDict_advanced(start, len, ZSTD_dlm_byRef, format, parameters, MEMORY),
                ZSTD_createDDict_advanced(start, len, ZSTD_dlm_byRef, format, MEMORY),
            )
        };
        let codec = Codec::new(compressing, reading, content);
        (!compressing.is_null() && !reading.is_null()).then_some(codec)
    }

    fn new(prepared: *mut ZSTD_CDict, reading: *mut ZSTD_DDict, content: Vec<u8>) -> Codec {
        let decoder = Arc::new(Decoder { prepared: reading, content, charge: OnceLock::new() });
        Codec { prepared, dictionary: decoder.clone(), decoder, charge: OnceLock::new() }
    }

    pub fn dictionary(&self) -> &Arc<dyn Dictionary> {
        &self.dictionary
    }

    /// Whether any keyspace holds a value that this has compressed.
    pub fn has_values(&self) -> bool {
        Arc::strong_count(&self.decoder) > 2
    }

    pub fn dictionary_bytes(&self) -> usize {
        self.decoder.content.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.search_table_bytes() + self.decoder.heap_bytes()
    }

    /// Has each half count in `footprint` until it is dropped. Only the first call counts.
    pub fn charge_to(&self, footprint: &Arc<Footprint>) {
        let count = usize::from(!self.prepared.is_null());
        self.charge.get_or_init(|| Charge::new(footprint, self.search_table_bytes(), 0));
        self.decoder
            .charge
            .get_or_init(|| Charge::new(footprint, self.decoder.heap_bytes(), count));
    }

    fn search_table_bytes(&self) -> usize {
        // SAFETY: it is live or null.
        unsafe { ZSTD_sizeof_CDict(self.prepared) }
    }

    /// The payload for `plain`, which has at most [`BLOCK_MAX_BYTES`].
    pub fn compress(&self, plain: &[u8]) -> Vec<u8> {
        let block = CONTEXTS.with_borrow_mut(|contexts| self.block(contexts.compressing(), plain));
        block.unwrap_or_else(|| plain.to_vec())
    }

    /// `None` unless the frame is one compressed block, and shorter than `plain`.
    fn block(&self, context: *mut ZSTD_CCtx, plain: &[u8]) -> Option<Vec<u8>> {
        // zstd wants some room beyond what it writes.
        let mut frame = vec![0u8; plain.len() + 64];
        let (target, source) = (frame.as_mut_ptr().cast(), plain.as_ptr().cast());
        let (room, len) = (frame.len(), plain.len());
        // SAFETY: the context is this thread's, and each pointer comes with its length.
        let (frame_len, header_len) = unsafe {
            let frame_len = checked(if self.prepared.is_null() {
                ZSTD_compressCCtx(context, target, room, source, len, LEVEL_WITHOUT_DICTIONARY)
            } else {
                ZSTD_compress_usingCDict(context, target, room, source, len, self.prepared)
            })?;
            (frame_len, checked(ZSTD_frameHeaderSize(target, frame_len))?)
        };
        let (header, block) = frame[header_len..frame_len].split_first_chunk()?;
        (*header == block_header(block.len()) && block.len() < len).then(|| block.to_vec())
    }
}

impl Drop for Codec {
    fn drop(&mut self) {
        // SAFETY: it is live or null, and a context uses it only during a call.
        unsafe { ZSTD_freeCDict(self.prepared) };
    }
}

impl Decoder {
    fn heap_bytes(&self) -> usize {
        // SAFETY: it is live or null.
        self.content.len() + unsafe { ZSTD_sizeof_DDict(self.prepared) }
    }
}

impl Dictionary for Decoder {
    fn decompress(&self, payload: &[u8], plain_len: usize) -> Vec<u8> {
        if payload.len() == plain_len {
            return payload.to_vec();
        }
        let frame = [&FRAME_HEADER[..], &block_header(payload.len()), payload].concat();
        // With room to spare, zstd copies in wide steps up to the end.
        let mut plain = Vec::<u8>::with_capacity(plain_len + 64);
        // SAFETY: the context is this thread's, and each pointer comes with its length.
        let written = CONTEXTS.with_borrow_mut(|contexts| unsafe {
            ZSTD_decompress_usingDDict(
                contexts.reading(),
                plain.as_mut_ptr().cast(),
                plain.capacity(),
                frame.as_ptr().cast(),
                frame.len(),
                self.prepared,
            )
        });
        assert_eq!(written, plain_len, "a payload is read with the dictionary that made it");
        // SAFETY: zstd has written that many bytes.
        unsafe { plain.set_len(plain_len) };
        plain
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: it is live or null, and a context uses it only during a call.
        unsafe { ZSTD_freeDDict(self.prepared) };
    }
}

/// The header of a frame's last block, if that is compressed and has `len` bytes.
fn block_header(len: usize) -> [u8; 3] {
    let [low, middle, high, _] = ((len as u32) << 3 | 0b101).to_le_bytes();
    [low, middle, high]
}

fn checked(result: usize) -> Option<usize> {
    // SAFETY: it has no preconditions.
    (unsafe { ZSTD_isError(result) } == 0).then_some(result)
}

thread_local! {
    static CONTEXTS: RefCell<Contexts> =
        const { RefCell::new(Contexts(ptr::null_mut(), ptr::null_mut())) };
}

/// A thread's working memory. Each is null until it is needed.
struct Contexts(*mut ZSTD_CCtx, *mut ZSTD_DCtx);

impl Contexts {
    fn compressing(&mut self) -> *mut ZSTD_CCtx {
        if self.0.is_null() {
            // SAFETY: the two functions make an allocator, which never returns null.
            self.0 = unsafe { ZSTD_createCCtx_advanced(MEMORY) };
        }
        self.0
    }

    fn reading(&mut self) -> *mut ZSTD_DCtx {
        if self.1.is_null() {
            // SAFETY: the two functions make an allocator, which never returns null.
            self.1 = unsafe { ZSTD_createDCtx_advanced(MEMORY) };
        }
        self.1
    }
}

impl Drop for Contexts {
    fn drop(&mut self) {
        // SAFETY: each is live or null, and is not used again.
        unsafe { (ZSTD_freeCCtx(self.0), ZSTD_freeDCtx(self.1)) };
    }
}

/// Sends zstd to the global allocator, so that `used_memory` has its bytes. Each block starts with
/// its layout.
const MEMORY: ZSTD_customMem =
    ZSTD_customMem { customAlloc: Some(allocate), customFree: Some(free), opaque: ptr::null_mut() };

extern "C" fn allocate(_: *mut c_void, bytes: usize) -> *mut c_void {
    let layout = Layout::from_size_align(size_of::<Layout>() + bytes, 16);
    let layout = layout.expect("zstd asks for a few megabytes at most");
    // SAFETY: the size is not zero, and the block has room for a `Layout` and is aligned for one.
    unsafe {
        let start = alloc::alloc(layout).cast::<Layout>();
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        start.write(layout);
        start.add(1).cast()
    }
}

/// # Safety
/// `block` is null, or came from [`allocate`] and is not used again.
unsafe extern "C" fn free(_: *mut c_void, block: *mut c_void) {
    if !block.is_null() {
        // SAFETY: by the contract, the block's layout lies just before it.
        unsafe {
            let start = block.cast::<Layout>().sub(1);
            alloc::dealloc(start.cast(), start.read());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_codec_restores_any_value() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut value = |len: usize, alphabet: u8| -> Vec<u8> {
            let words = Vec::from_iter((0..50).map(|_| [(); 7].map(|()| rng.u8(..=alphabet))));
            std::iter::repeat_with(|| words[rng.usize(..50)]).flatten().take(len).collect()
        };
        let text = value(100_000, 20);
        let values = Vec::from_iter(text.chunks(500));
        let codecs = [
            Codec::default(),
            Codec::untrained(Vec::new()).unwrap(),
            // A client's bytes may start like a trained dictionary.
            Codec::untrained([&[0x37, 0xa4, 0x30, 0xec], values[0]].concat()).unwrap(),
            Codec::train(&values, 4096, Search::Quick).unwrap(),
            Codec::train(&values, 8192, Search::Deep).unwrap(),
        ];
        for len in [0, 1, 7, 48, 300, 20_000, 40_000, BLOCK_MAX_BYTES - 1, BLOCK_MAX_BYTES] {
            for plain in [value(len, 0), value(len, 255), text[..len.min(text.len())].to_vec()] {
                for codec in &codecs {
                    let payload = codec.compress(&plain);
                    assert!(codec.dictionary().decompress(&payload, plain.len()) == plain);
                    assert!(len != 20_000 || payload.len() < len / 2);
                }
            }
        }
        assert!(Codec::train(&values[..2], 4096, Search::Quick).is_none());
    }
}
