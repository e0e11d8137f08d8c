//! The kinds of value that directives take, each read and printed as Redis does.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rondo_resp::number::parse_i64;

/// Why a directive does not take a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("argument couldn't be parsed into an integer")]
    NotInteger,
    #[error("argument must be a memory value")]
    NotMemory,
    #[error("argument must be a memory or percent value")]
    NotMemoryOrPercent,
    #[error("percentage argument must be less or equal to 100")]
    PercentTooLarge,
    #[error("argument must be between {0} and {1} inclusive")]
    OutOfRange(i64, i64),
    #[error("argument must be 'yes' or 'no'")]
    NotYesOrNo,
    #[error("argument(s) must be one of the following: {0}")]
    NotAmong(String),
    #[error("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")]
    EventClass,
    #[error("Wrong number of arguments in buffer limit configuration.")]
    OutputLimitCount,
    #[error("Invalid client class specified in buffer limit configuration.")]
    OutputLimitClass,
    #[error("Error in hard, soft or soft_seconds setting in buffer limit configuration.")]
    OutputLimitValue,
    #[error("Invalid latency-tracking-info-percentiles parameters")]
    NotPercentile,
    #[error("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")]
    PercentileRange,
    #[error("argument must be octal permissions, at most 777")]
    FileMode,
    #[error("argument must list CPUs below 1024, as in 0,2-3,8-14:2")]
    CpuList,
    #[error("{reason}, so the only value is \"{only}\"")]
    Unsupported { reason: &'static str, only: &'static str },
    #[error("modules cannot be loaded; only a Bloom filter module without arguments is accepted")]
    Module,
    #[error("Invalid save parameters")]
    SavePoints,
    #[error("{0} can't be a path, just a filename")]
    NotFileName(&'static str),
    #[error("shutdown options SAVE and NOSAVE can't be used simultaneously")]
    SaveAndNosave,
    #[error("a host has 1 to 255 letters, digits or characters of .-_:%")]
    Host,
    #[error("argument must be a host and a port up to 65535, or 'no one'")]
    HostPort,
    #[error("Hostnames may only contain alphanumeric characters, hyphens or dots")]
    Hostname,
    #[error("Hostnames must be less than 256 characters")]
    LongHostname,
    #[error("Hostnames for cluster-announce-ip must be less than 46 characters")]
    LongAddress,
    #[error("Announced human node name contained invalid character")]
    NodeName,
    #[error("a prefix takes the options RESERVE bytes and LIMIT bytes")]
    PrefixOption,
    #[error("a prefix's reserve cannot be above its limit")]
    ReserveOverLimit,
    #[error("a prefix has at most {0} bytes")]
    LongPrefix(usize),
    #[error("at most {0} prefixes can be declared")]
    TooManyPrefixes(usize),
}

/// How a setting of type `T` is written.
pub trait Format<T> {
    /// Whether a line may give several words, which reach [`Format::parse`] joined by spaces.
    const IS_LIST: bool = false;

    /// Leaves `setting` as it was on an error.
    fn parse(&self, text: &[u8], setting: &mut T) -> Result<(), ValueError>;

    fn print(&self, setting: &T) -> String;
}

/// The words of a list value.
pub fn list_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Finds `text`, in any letter case, among the names of `choices`.
pub fn choose<T: Copy>(choices: &[(&str, T)], text: &[u8]) -> Option<T> {
    let choice = choices.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(text));
    choice.map(|(_, value)| *value)
}

/// Reads a count of bytes with an optional unit: `1k` is 1000 and `1kb` is 1024.
pub fn parse_memory(text: &[u8]) -> Option<u64> {
    const UNITS: &[(&str, u64)] = &[
        ("", 1),
        ("b", 1),
        ("k", 1_000),
        ("kb", 1 << 10),
        ("m", 1_000_000),
        ("mb", 1 << 20),
        ("g", 1_000_000_000),
        ("gb", 1 << 30),
    ];
    let (digits, unit) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    let count: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(count.saturating_mul(choose(UNITS, unit)?))
}

fn within<T: TryFrom<i128>>(value: i128, least: i64, most: i64) -> Result<T, ValueError> {
    let value = (least.into()..=most.into()).contains(&value).then_some(value);
    value.and_then(|value| value.try_into().ok()).ok_or(ValueError::OutOfRange(least, most))
}

/// A whole number between two bounds, inclusive.
pub struct Integer(pub i64, pub i64);

impl<T: TryFrom<i128> + Display> Format<T> for Integer {
    fn parse(&self, text: &[u8], setting: &mut T) -> Result<(), ValueError> {
        *setting = within(parse_i64(text).ok_or(ValueError::NotInteger)?.into(), self.0, self.1)?;
        Ok(())
    }

    fn print(&self, setting: &T) -> String {
        setting.to_string()
    }
}

/// A count of bytes, with an optional unit.
pub struct Memory {
    pub least: i64,
}

impl Format<usize> for Memory {
    fn parse(&self, text: &[u8], setting: &mut usize) -> Result<(), ValueError> {
        let bytes = parse_memory(text).ok_or(ValueError::NotMemory)?;
        *setting = within(bytes.into(), self.least, i64::MAX)?;
        Ok(())
    }

    fn print(&self, setting: &usize) -> String {
        setting.to_string()
    }
}

pub struct YesNo;

impl Format<bool> for YesNo {
    fn parse(&self, text: &[u8], setting: &mut bool) -> Result<(), ValueError> {
        *setting = choose(&[("yes", true), ("no", false)], text).ok_or(ValueError::NotYesOrNo)?;
        Ok(())
    }

    fn print(&self, setting: &bool) -> String {
        if *setting { "yes" } else { "no" }.to_owned()
    }
}

/// One of a few names.
pub struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Format<T> for Choice<T> {
    fn parse(&self, text: &[u8], setting: &mut T) -> Result<(), ValueError> {
        let names = || self.0.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        *setting = choose(self.0, text).ok_or_else(|| ValueError::NotAmong(names()))?;
        Ok(())
    }

    fn print(&self, setting: &T) -> String {
        self.0.iter().filter(|(_, value)| value == setting).map(|(name, _)| *name).take(1).collect()
    }
}

pub struct FilePath;

impl Format<PathBuf> for FilePath {
    fn parse(&self, text: &[u8], setting: &mut PathBuf) -> Result<(), ValueError> {
        *setting = OsStr::from_bytes(text).into();
        Ok(())
    }

    fn print(&self, setting: &PathBuf) -> String {
        setting.display().to_string()
    }
}

pub struct Text;

impl Format<String> for Text {
    fn parse(&self, text: &[u8], setting: &mut String) -> Result<(), ValueError> {
        *setting = String::from_utf8_lossy(text).into();
        Ok(())
    }

    fn print(&self, setting: &String) -> String {
        setting.clone()
    }
}

pub struct WordList;

impl Format<Vec<String>> for WordList {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut Vec<String>) -> Result<(), ValueError> {
        *setting = list_words(text).map(|word| String::from_utf8_lossy(word).into()).collect();
        Ok(())
    }

    fn print(&self, setting: &Vec<String>) -> String {
        setting.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_units() {
        let cases =
            [("7", 7), ("7B", 7), ("2k", 2000), ("2Kb", 2048), ("3m", 3_000_000), ("1GB", 1 << 30)];
        for (text, bytes) in cases {
            assert_eq!(parse_memory(text.as_bytes()), Some(bytes), "{text}");
        }
        for text in ["", "kb", "-1", "1.5mb", "1 kb", "1tb", "99999999999999999999"] {
            assert_eq!(parse_memory(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_size_that_overflows_is_out_of_range() {
        let error = Memory { least: 0 }.parse(b"99999999999gb", &mut 0);
        assert_eq!(error, Err(ValueError::OutOfRange(0, i64::MAX)));
    }
}
