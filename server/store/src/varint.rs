//! Variable-length integers (LEB128), and byte strings prefixed with their length in that form.
//!
//! These are for buffers that the store wrote itself: a truncated buffer is a bug, and panics.

const MORE: u8 = 0x80;

/// The bytes that `value` takes.
#[inline]
pub fn size(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Writes `value` at the start of `target` and returns the bytes written.
#[inline]
pub fn write(target: &mut [u8], mut value: u64) -> usize {
    let mut written = 0;
    while value >= u64::from(MORE) {
        target[written] = value as u8 | MORE;
        value >>= 7;
        written += 1;
    }
    target[written] = value as u8;
    written + 1
}

/// Appends `value` to `target`.
#[inline]
pub fn push(target: &mut Vec<u8>, value: u64) {
    let start = target.len();
    target.resize(start + size(value), 0);
    write(&mut target[start..], value);
}

/// Reads the integer at the start of `source`, and steps past it.
#[inline]
pub fn take(source: &mut &[u8]) -> u64 {
    let mut value = 0;
    let mut shift = 0;
    loop {
        let byte = source[0];
        *source = &source[1..];
        value |= u64::from(byte & !MORE) << shift;
        if byte < MORE {
            return value;
        }
        shift += 7;
    }
}

/// The bytes that `string` takes with its prefix.
#[inline]
pub fn string_size(string: &[u8]) -> usize {
    size(string.len() as u64) + string.len()
}

/// Writes `string` with its prefix at the start of `target` and returns the bytes written.
#[inline]
pub fn write_string(target: &mut [u8], string: &[u8]) -> usize {
    let prefix = write(target, string.len() as u64);
    target[prefix..][..string.len()].copy_from_slice(string);
    prefix + string.len()
}

/// Reads the prefixed string at the start of `source`, and steps past it.
#[inline]
pub fn take_string<'a>(source: &mut &'a [u8]) -> &'a [u8] {
    let len = take(source) as usize;
    let (string, rest) = source.split_at(len);
    *source = rest;
    string
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_survive_at_every_width() {
        let mut bytes = Vec::new();
        push(&mut bytes, 300);
        assert_eq!(bytes, [0xac, 0x02]);
        for value in (0..64).flat_map(|shift| [(1 << shift) - 1, 1 << shift, u64::MAX >> shift]) {
            bytes.clear();
            push(&mut bytes, value);
            let mut source = &bytes[..];
            assert_eq!((take(&mut source), source.len()), (value, 0));
        }
    }
}
