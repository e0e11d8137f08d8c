//! How many keys of each type have a length within each power of two, for `INFO keysizes`.

use crate::{Bloom, Compressed, Content, Hash, Kind, List, Rope, Set, SortedSet, Stream, Value};

const KINDS_MAX: usize = 8;
const _: () = assert!(Kind::ALL.len() <= KINDS_MAX);

/// The bytes of a string, or the elements of anything else.
pub trait Length {
    fn length(&self) -> usize;
}

macro_rules! lengths {
    ($($variant:ident($type:ty) => $length:expr,)*) => {
        $(impl Length for $type {
            #[inline]
            fn length(&self) -> usize {
                $length(self)
            }
        })*

        impl Length for Value {
            fn length(&self) -> usize {
                match self {
                    $(Value::$variant(object) => object.length(),)*
                }
            }
        }
    };
}

lengths! {
    String(Rope) => Rope::len,
    List(List) => List::len,
    Set(Set) => Set::len,
    Hash(Hash) => Hash::len,
    SortedSet(SortedSet) => SortedSet::len,
    Stream(Stream) => |stream: &Stream| stream.entries().len(),
    Bloom(Bloom) => |bloom: &Bloom| bloom.item_count() as usize,
}

impl Length for Content<'_> {
    #[inline(always)]
    fn length(&self) -> usize {
        match self {
            Content::Inline(bytes) => bytes.len(),
            Content::Value(value) => value.length(),
            Content::Compressed(compressed) => Compressed::length(*compressed),
        }
    }
}

/// A type, and the number of bits in a length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SizeBin(usize);

impl SizeBin {
    #[inline(always)]
    pub fn new(kind: Kind, length: usize) -> Self {
        SizeBin((usize::BITS - length.leading_zeros()) as usize * KINDS_MAX + kind as usize)
    }

    #[inline(always)]
    pub fn of(content: Content) -> Self {
        match content {
            Content::Inline(bytes) => SizeBin::new(Kind::String, bytes.len()),
            _ => SizeBin::new(content.kind(), content.length()),
        }
    }
}

#[derive(Clone, Default)]
pub struct KeySizes {
    /// By bin, as far as one has been needed.
    counts: Vec<u32>,
}

impl KeySizes {
    /// Each bin in use: the type, the least length, and the number of keys.
    pub fn bins(&self) -> impl Iterator<Item = (Kind, usize, usize)> {
        let used = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        used.map(|(bin, &count)| {
            let least = (bin / KINDS_MAX).checked_sub(1).map_or(0, |power| 1 << power);
            (Kind::ALL[bin % KINDS_MAX], least, count as usize)
        })
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, SizeBin(bin): SizeBin) {
        match self.counts.get_mut(bin) {
            Some(count) => *count += 1,
            None => self.add_bin(bin),
        }
    }

    #[cold]
    fn add_bin(&mut self, bin: usize) {
        self.counts.reserve_exact(bin + 1 - self.counts.len());
        self.counts.resize(bin, 0);
        self.counts.push(1);
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, SizeBin(bin): SizeBin) {
        self.counts[bin] -= 1;
    }

    #[inline(always)]
    pub(crate) fn replace(&mut self, old: SizeBin, new: SizeBin) {
        if old != new {
            self.remove(old);
            self.add(new);
        }
    }
}
