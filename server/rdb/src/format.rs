//! The numbers that the format is made of, and its versions.

use std::fmt;

use crc_fast::CrcAlgorithm;

use crate::ErrorKind;

pub(crate) const CRC: CrcAlgorithm = CrcAlgorithm::Crc64Redis;
pub(crate) const HEADER_BYTES: usize = 9;
/// The longest string that is read.
pub const STRING_MAX_BYTES: usize = 1 << 40;

/// The latest field deadline that Redis loads, in the year 10889.
pub(crate) const REDIS_FIELD_DEADLINE_MAX_MS: u64 = (1 << 48) - 1;
/// The name `MBbloom--` and version 4 of its encoding, packed as a module's id.
pub(crate) const BLOOM_MODULE: u64 = 0x3016_e5a2_89be_f804;

/// The auxiliary field with whatever of a stream's state its revision cannot hold. It comes just
/// ahead of the key in a file, and behind the value in a payload. Peers pass over it.
pub(crate) const STREAM_SUPPLEMENT: &[u8] = b"rondo-stream";

/// Older revisions need a consumer for every pending entry, so released entries are given to this
/// one. Redis shows the same empty name for them.
pub(crate) const NO_CONSUMER: &[u8] = b"";

/// Whether hash field deadlines are written in Redis's form or Valkey's. Neither loads the other's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavor {
    #[default]
    Redis,
    Valkey,
}

impl Flavor {
    /// The version that holds any data.
    pub fn highest_version(self) -> Version {
        match self {
            Flavor::Redis => Version::RELEASED_ENTRIES,
            Flavor::Valkey => Version::VALKEY,
        }
    }
}

/// Whether a reader compares the checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    Verify,
    Ignore,
}

impl Checksum {
    /// A writer that has checksums turned off stores zero.
    pub(crate) fn accepts(self, stored: [u8; 8], compute: impl FnOnce() -> u64) -> bool {
        self == Checksum::Ignore || stored == [0; 8] || u64::from_le_bytes(stored) == compute()
    }
}

/// What eviction knows about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessInfo {
    IdleSeconds(u64),
    Frequency(u8),
}

/// A version that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// What is written unless the data needs more. Redis 7.0 and Valkey 7.2 load it.
    pub const BASE: Version = Version(10);
    pub(crate) const CONSUMER_ACTIVITY: Version = Version(11);
    pub(crate) const FIELD_DEADLINES: Version = Version(12);
    pub(crate) const PRODUCERS: Version = Version(13);
    pub(crate) const RELEASED_ENTRIES: Version = Version(14);
    const NEWEST_REDIS: Version = Version(14);
    const VALKEY: Version = Version(80);

    pub fn number(self) -> u16 {
        self.0
    }

    pub(crate) fn new(number: u16) -> Result<Version, ErrorKind> {
        let version = Version(number);
        let is_known = version <= Version::NEWEST_REDIS || version.is_valkey();
        if is_known { Ok(version) } else { Err(ErrorKind::UnknownVersion(number)) }
    }

    /// Redis and Valkey diverged after version 11, and give later codes different meanings.
    pub(crate) fn is_valkey(self) -> bool {
        self == Version::VALKEY
    }

    pub(crate) fn has_checksum(self) -> bool {
        self.0 >= 5
    }

    pub(crate) fn from_header(header: [u8; HEADER_BYTES]) -> Result<Version, ErrorKind> {
        let digits = header.strip_prefix(b"REDIS").or_else(|| header.strip_prefix(b"VALKEY"));
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let version = Version::new(number.ok_or(ErrorKind::NotRdb)?)?;
        if version.0 > 0 && version.header() == header {
            Ok(version)
        } else {
            Err(ErrorKind::NotRdb)
        }
    }

    pub(crate) fn header(self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header.copy_from_slice(self.to_string().as_bytes());
        header
    }
}

impl Default for Version {
    fn default() -> Self {
        Version::BASE
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.is_valkey() {
            true => write!(out, "VALKEY{:03}", self.0),
            false => write!(out, "REDIS{:04}", self.0),
        }
    }
}

/// The first byte of a record that is not a key.
pub(crate) mod opcode {
    /// A slot import in Valkey, and a module's data on the next key in Redis.
    pub const VENDOR: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const PRERELEASE_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const DATABASE_SIZE: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// The first byte of a key's record, which names its value's encoding.
pub(crate) mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_TEXT: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const PRERELEASE_MODULE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const QUICKLIST_1: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const QUICKLIST_2: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const PRERELEASE_TIMED_HASH: u8 = 22;
    pub const PRERELEASE_TIMED_HASH_LISTPACK: u8 = 23;
    pub const TIMED_HASH: u8 = 24;
    pub const TIMED_HASH_LISTPACK: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
}

/// The first byte of a length or a string, where it is not a short length itself.
pub(crate) mod prefix {
    pub const LENGTH_14: u8 = 0x40;
    pub const LENGTH_32: u8 = 0x80;
    pub const LENGTH_64: u8 = 0x81;
    pub const INTEGER_8: u8 = 0xc0;
    pub const INTEGER_16: u8 = 0xc1;
    pub const INTEGER_32: u8 = 0xc2;
    pub const COMPRESSED: u8 = 0xc3;
}

/// The length that starts each field of a module's value.
pub(crate) mod module_field {
    pub const END: u64 = 0;
    pub const UNSIGNED: u64 = 2;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// The flags of an entry in a stream's node.
pub(crate) mod stream_flag {
    pub const DELETED: i64 = 1;
    pub const SAME_NAMES: i64 = 2;
}
