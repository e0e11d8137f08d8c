//! The declarations of `prefix` lines and of `PREFIX SET`.

use std::sync::Arc;

use rondo_prefix::Quota;

use crate::prelude::*;

const PREFIXES_MAX: usize = 1024;
const NAME_MAX_BYTES: usize = 1024;

impl Config {
    /// Declares a prefix with the options `RESERVE bytes` and `LIMIT bytes`, or replaces its
    /// declaration.
    pub fn declare_prefix(
        &mut self,
        name: &[u8],
        options: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<(), ValueError> {
        let (mut quota, mut options) = (Quota::default(), options.into_iter());
        while let Some(option) = options.next() {
            let setting = match option.as_ref().to_ascii_lowercase().as_slice() {
                b"reserve" => &mut quota.reserve_bytes,
                b"limit" => &mut quota.limit_bytes,
                _ => return Err(ValueError::PrefixOption),
            };
            let bytes = options.next().ok_or(ValueError::PrefixOption)?;
            Memory { least: 0 }.parse(bytes.as_ref(), setting)?;
        }
        if (1..quota.reserve_bytes).contains(&quota.limit_bytes) {
            return Err(ValueError::ReserveOverLimit);
        }
        if name.len() > NAME_MAX_BYTES {
            return Err(ValueError::LongPrefix(NAME_MAX_BYTES));
        }
        if self.prefixes.len() == PREFIXES_MAX && !self.prefixes.contains_key(name) {
            return Err(ValueError::TooManyPrefixes(PREFIXES_MAX));
        }
        Arc::make_mut(&mut self.prefixes).insert(name.into(), quota);
        Ok(())
    }

    /// The words that follow `prefix` in each declaration's line.
    pub(crate) fn prefix_declarations(&self) -> impl Iterator<Item = Vec<Vec<u8>>> {
        self.prefixes.iter().map(|(name, quota)| {
            let options = [("reserve", quota.reserve_bytes), ("limit", quota.limit_bytes)];
            let given = options.into_iter().filter(|(_, bytes)| *bytes > 0);
            let words = given.flat_map(|(option, bytes)| [option.into(), bytes.to_string().into()]);
            [name.to_vec()].into_iter().chain(words).collect()
        })
    }
}
