//! Errors, with Redis's texts.

/// Why a script or library was refused. Its text is the error reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error("ERR Invalid script shebang")]
    UnendedShebang,
    #[error("ERR Invalid engine in script shebang")]
    UnreadableShebang,
    #[error("ERR Unexpected engine in script shebang: {0}")]
    ShebangEngine(String),
    #[error("ERR Unknown lua shebang option: {0}")]
    ShebangOption(String),
    #[error("ERR Unexpected flag in script shebang: {0}")]
    ShebangFlag(String),
    #[error("ERR Error compiling script (new function): {0}")]
    ScriptSyntax(String),
    #[error("ERR Missing library metadata")]
    MissingMetadata,
    #[error("ERR Invalid library metadata")]
    UnreadableMetadata,
    #[error("ERR Invalid metadata value given: {0}")]
    MetadataValue(String),
    #[error("ERR Invalid metadata value, name argument was given multiple times")]
    RepeatedName,
    #[error("ERR Library name was not given")]
    MissingName,
    #[error("ERR {BAD_NAME}")]
    LibraryName,
    #[error("ERR Engine '{0}' not found")]
    LibraryEngine(String),
    #[error("ERR Error compiling function: {0}")]
    LibrarySyntax(String),
    #[error("ERR Error registering functions: {0}")]
    Registration(String),
    #[error("ERR No functions registered")]
    NoFunctions,
}

pub(crate) const BAD_NAME: &str = "Library names can only contain letters, numbers, or \
    underscores(_) and must be at least one character long";

/// The error reply of a script, raised or returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunError {
    /// Starts with the error's code.
    pub text: Vec<u8>,
    /// It came from a command, so error statistics have counted it already.
    pub is_counted: bool,
}

impl RunError {
    pub(crate) fn killed() -> Self {
        RunError::new("ERR Script killed by user with SCRIPT KILL...")
    }

    pub(crate) fn new(text: impl Into<Vec<u8>>) -> Self {
        RunError { text: text.into(), is_counted: false }
    }
}

impl From<LoadError> for RunError {
    fn from(error: LoadError) -> Self {
        RunError::new(error.to_string())
    }
}

/// How a native function fails. The binding raises it in Lua once the function has returned.
#[derive(Debug)]
pub(crate) enum LuaError {
    /// A string error, led by the script's position.
    Message(String),
    /// The same, naming an argument and the function.
    Argument(i32, String),
    /// A table in the form of an error reply, with the code `ERR`.
    Reply(&'static str),
    /// The value on top of the stack.
    Top,
    OutOfMemory,
    Stopped,
}

/// The script has been killed, or has run out of time.
pub(crate) struct Stopped;

impl From<Stopped> for LuaError {
    fn from(_: Stopped) -> Self {
        LuaError::Stopped
    }
}

impl LuaError {
    pub fn message(text: impl Into<String>) -> Self {
        LuaError::Message(text.into())
    }

    pub fn argument(position: i32, problem: impl Into<String>) -> Self {
        LuaError::Argument(position, problem.into())
    }
}

/// User text for an error message.
pub(crate) fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}
