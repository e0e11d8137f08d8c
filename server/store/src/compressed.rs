//! How an entry holds a compressed string or small hash. What is compressed, when and how is up to
//! the `compression` crate.
//!
//! ```text
//! dictionary | form and reads | plain length | fields, if a hash | payload
//!     1             1              varint           varint
//! ```

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Content, Contents, EntryRef, Expanded, Hash, Kind, Rope, Value, varint};

/// What a value was before it was compressed, and so its `OBJECT ENCODING`.
const FORMS: [&str; 7] = ["int", "embstr", "raw", "raw", "listpack", "listpackex", "hashtable"];
const ROPE_FORM: usize = 3;
const FORM_BITS: u32 = 3;
const READS_MAX: u8 = u8::MAX >> FORM_BITS;

/// What it takes to read the values that were compressed with it.
pub trait Dictionary: Send + Sync {
    fn decompress(&self, payload: &[u8], plain_len: usize) -> Vec<u8>;
}

/// A compressed value. Only its keyspace can expand it.
#[derive(Clone, Copy)]
pub struct Compressed<'a>(pub(crate) &'a [u8]);

impl<'a> Compressed<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        if self.form() > ROPE_FORM { Kind::Hash } else { Kind::String }
    }

    pub fn encoding(self) -> &'static str {
        FORMS[self.form()]
    }

    /// The bytes of a string, or the fields of a hash.
    pub fn length(self) -> usize {
        self.parts().1
    }

    /// The bytes that went into the compressor.
    pub fn plain_len(self) -> usize {
        self.parts().0
    }

    /// Counts a read in the body of a compressed entry, and returns how many there have been.
    pub(crate) fn count_read(body: &mut [u8]) -> u8 {
        body[1] += u8::from(body[1] >> FORM_BITS < READS_MAX) << FORM_BITS;
        body[1] >> FORM_BITS
    }

    /// The value again, given the bytes that went into the compressor.
    pub(crate) fn contents<'p>(self, plain: &'p [u8]) -> Contents<'p> {
        match self.form() {
            ..ROPE_FORM => Contents::Bytes(plain),
            ROPE_FORM => Contents::Value(Rope::from(plain).into()),
            _ => Contents::Value(Hash::from_packed(plain).into()),
        }
    }

    #[inline]
    fn form(self) -> usize {
        usize::from(self.0[1]) & ((1 << FORM_BITS) - 1)
    }

    /// The plain length, the length and the payload.
    fn parts(self) -> (usize, usize, &'a [u8]) {
        let mut rest = &self.0[2..];
        let plain_len = varint::take(&mut rest);
        let length = if self.kind() == Kind::Hash { varint::take(&mut rest) } else { plain_len };
        (plain_len as usize, length as usize, rest)
    }
}

impl Content<'_> {
    /// How many bytes a compressor would be given, if this is a string, or a small hash in which
    /// no field has a deadline.
    #[inline]
    pub fn plain_len(self) -> Option<usize> {
        match self {
            Content::Compressed(compressed) => Some(compressed.plain_len()),
            Content::Value(Value::Hash(hash)) => hash.packed().map(<[u8]>::len),
            _ => self.text().map(|text| text.len()),
        }
    }
}

/// Sums over compressed values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompressedTotals {
    pub count: usize,
    pub plain_bytes: usize,
    pub stored_bytes: usize,
}

/// The dictionaries that a keyspace's values need, each with their number. So a dictionary lives
/// as long as any such value does, and goes wherever the keyspace goes.
#[derive(Default)]
pub(crate) struct Dictionaries {
    places: Vec<Option<(Arc<dyn Dictionary>, usize)>>,
    pub totals: CompressedTotals,
}

impl Dictionaries {
    pub fn of(&self, compressed: Compressed) -> &Arc<dyn Dictionary> {
        let place = &self.places[usize::from(compressed.0[0])];
        &place.as_ref().expect("a dictionary outlasts its values").0
    }

    pub fn plain<'a>(&self, content: Content<'a>) -> Option<Cow<'a, [u8]>> {
        match content {
            Content::Compressed(compressed) => Some(self.decompress(compressed).into()),
            Content::Value(Value::Hash(hash)) => hash.packed().map(Cow::Borrowed),
            _ => content.text().map(|text| text.contiguous()),
        }
    }

    pub fn decompress(&self, compressed: Compressed) -> Vec<u8> {
        let (plain_len, _, payload) = compressed.parts();
        self.of(compressed).decompress(payload, plain_len)
    }

    #[inline(always)]
    pub fn expand(&self, entry: EntryRef) -> Option<Expanded> {
        entry.compressed().map(|compressed| self.expand_compressed(entry, compressed))
    }

    #[inline(never)]
    fn expand_compressed(&self, entry: EntryRef, compressed: Compressed) -> Expanded {
        Expanded::new(entry, compressed.contents(&self.decompress(compressed)))
    }

    /// The body that is to take the place of `entry`'s value, which is counted from now on. There
    /// is none if too many dictionaries are in use.
    pub fn admit(
        &mut self,
        entry: EntryRef,
        dictionary: &Arc<dyn Dictionary>,
        payload: &[u8],
    ) -> Option<Vec<u8>> {
        let plain_len = entry.content().plain_len()?;
        let form_named = |name| FORMS.iter().position(|&form| form == name);
        let (form, length) = match entry.content() {
            Content::Compressed(compressed) => (compressed.form(), compressed.length()),
            Content::Value(Value::Hash(hash)) => (form_named(entry.encoding())?, hash.len()),
            Content::Value(_) => (ROPE_FORM, plain_len),
            Content::Inline(_) => (form_named(entry.encoding())?, plain_len),
        };
        let mut body = Vec::with_capacity(8 + payload.len());
        body.extend([self.take_place(dictionary)?, form as u8]);
        varint::push(&mut body, plain_len as u64);
        if form > ROPE_FORM {
            varint::push(&mut body, length as u64);
        }
        body.extend_from_slice(payload);
        self.totals.count += 1;
        self.totals.plain_bytes += plain_len;
        self.totals.stored_bytes += body.len();
        Some(body)
    }

    /// Must be called before an entry's value is replaced or removed.
    #[inline(always)]
    pub fn dismiss(&mut self, entry: EntryRef) {
        if let Some(compressed) = entry.compressed() {
            self.dismiss_compressed(compressed);
        }
    }

    #[inline(never)]
    fn dismiss_compressed(&mut self, compressed: Compressed) {
        self.totals.count -= 1;
        self.totals.plain_bytes -= compressed.plain_len();
        self.totals.stored_bytes -= compressed.0.len();
        self.places[usize::from(compressed.0[0])].take_if(|(_, count)| {
            *count -= 1;
            *count == 0
        });
    }

    fn take_place(&mut self, dictionary: &Arc<dyn Dictionary>) -> Option<u8> {
        let mut places = self.places.iter();
        let own = places
            .clone()
            .position(|place| place.as_ref().is_some_and(|(it, _)| Arc::ptr_eq(it, dictionary)));
        let index = own.or_else(|| places.position(Option::is_none)).unwrap_or(self.places.len());
        let number = u8::try_from(index).ok()?;
        self.places.resize_with(self.places.len().max(index + 1), || None);
        self.places[index].get_or_insert_with(|| (Arc::clone(dictionary), 0)).1 += 1;
        Some(number)
    }
}
