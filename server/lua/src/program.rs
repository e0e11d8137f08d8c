//! Scripts and libraries that have passed their checks. All cores share them.

use crate::KeyUse;
use crate::interpreter::LibraryState;

bitflags::bitflags! {
    /// What a script or function declares about itself.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

const FLAG_NAMES: [(Flags, &str); 5] = [
    (Flags::NO_WRITES, "no-writes"),
    (Flags::ALLOW_OOM, "allow-oom"),
    (Flags::ALLOW_STALE, "allow-stale"),
    (Flags::NO_CLUSTER, "no-cluster"),
    (Flags::ALLOW_CROSS_SLOT_KEYS, "allow-cross-slot-keys"),
];

impl Flags {
    /// The flags in a script's shebang, if it has one.
    pub fn of_script(source: &[u8]) -> Result<Option<Flags>, crate::LoadError> {
        crate::shebang::script_flags(source)
    }

    pub(crate) fn named(name: &[u8]) -> Option<Flags> {
        FLAG_NAMES.iter().find(|(_, known)| known.as_bytes() == name).map(|(flag, _)| *flag)
    }

    /// The flags as a script spells them.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        FLAG_NAMES.into_iter().filter(move |(flag, _)| self.contains(*flag)).map(|(_, name)| name)
    }
}

/// A SHA-1 in lowercase hexadecimal: the name of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScriptSha([u8; 40]);

impl ScriptSha {
    pub fn of(text: &[u8]) -> ScriptSha {
        let mut digits = [0; 40];
        let hash = sha1_smol::Sha1::from(text).digest().bytes();
        hex::encode_to_slice(hash, &mut digits).expect("a SHA-1 has 40 digits");
        ScriptSha(digits)
    }

    /// Reads a name in either letter case.
    pub fn parse(text: &[u8]) -> Option<ScriptSha> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(ScriptSha(digits))
    }
}

impl AsRef<[u8]> for ScriptSha {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A script for `EVAL`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Script {
    pub digest: ScriptSha,
    pub source: Box<[u8]>,
    /// `None` without a shebang: such a script is judged command by command.
    pub flags: Option<Flags>,
    pub key_use: KeyUse,
}

/// The result of `FUNCTION LOAD`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Library {
    pub name: String,
    pub source: Box<[u8]>,
    /// In the order of their registration.
    pub functions: Vec<Function>,
    pub(crate) state: LibraryState,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
    pub key_use: KeyUse,
    /// Whether it may see its library's variables change, and so runs in the library's own state.
    /// Its `key_use` is then unknown, so it holds all shards and its calls run in position order.
    pub(crate) is_stateful: bool,
}

/// The name of a library or function, if `text` is fit to be one.
pub(crate) fn valid_name(text: &[u8]) -> Option<String> {
    let is_valid = text.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    (is_valid && !text.is_empty()).then(|| crate::error::lossy(text))
}
