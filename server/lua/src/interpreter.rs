//! Checks, compiles and runs scripts and functions on one core.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rondo_resp::{Arguments, Reply};

use crate::binding::{Failure, Lua, Reference, State, Value};
use crate::convert::{error_of_table, write_result};
use crate::error::lossy;
use crate::libraries::{Random, collect_garbage};
use crate::sandbox::{SCRIPT_ARRAYS, Sandbox, Views};
use crate::session::{CallKind, Scratch, Session};
use crate::upvalues::Assigned;
use crate::{
    Function, KeyTable, KeyUse, Library, LoadError, RunError, Script, ScriptHost, ScriptSha,
    shebang,
};

const LOAD_TIMEOUT: Duration = Duration::from_millis(500);
const TOLERATED_GROWTH_BYTES: usize = 256 << 10;

/// The inputs of one run.
#[derive(Clone)]
pub struct Invocation<'a> {
    pub keys: Arguments<'a>,
    pub arguments: Arguments<'a>,
}

/// One core's Lua. Scripts and functions have a state each, made on first use.
pub struct Interpreter {
    scratch: Scratch,
    scripts: Option<(Sandbox, [Reference; 2], Compiled<Script>)>,
    libraries: Option<(Sandbox, Views, Compiled<Library>)>,
}

impl Interpreter {
    pub fn new(random: Arc<Random>) -> Self {
        Interpreter { scratch: Scratch::new(random), scripts: None, libraries: None }
    }

    /// One run may take this much for Lua's heap, its effects and its reply together.
    #[inline]
    pub fn set_allowance(&mut self, bytes: usize) {
        self.scratch.allowance_bytes = bytes;
    }

    /// The heap of the state that runs `EVAL`.
    pub fn script_bytes(&self) -> usize {
        self.scripts.as_ref().map_or(0, |(sandbox, ..)| sandbox.state.used_bytes())
    }

    /// The heap of the state that runs functions.
    pub fn function_bytes(&self) -> usize {
        self.libraries.as_ref().map_or(0, |(sandbox, ..)| sandbox.state.used_bytes())
    }

    pub fn load_script(
        &mut self,
        source: &[u8],
        table: KeyTable,
    ) -> Result<Arc<Script>, LoadError> {
        let flags = shebang::script_flags(source)?;
        let (sandbox, _, compiled) = open_scripts(&mut self.scripts);
        compile_script(&mut sandbox.state, source)?;
        let lua = &mut sandbox.state.lua();
        let key_use = KeyUse::of_script(&lua.dump(), table);
        let script =
            Script { digest: ScriptSha::of(source), source: source.into(), flags, key_use };
        let script = Arc::new(script);
        let function = lua.keep();
        compiled.insert(lua, &script, vec![function]);
        Ok(script)
    }

    /// Runs a library's top level, to learn what it registers.
    pub fn load_library(
        &mut self,
        source: &[u8],
        table: KeyTable,
        is_timed: bool,
    ) -> Result<Arc<Library>, LoadError> {
        let name = shebang::library_name(source)?;
        let (sandbox, views, compiled) = open_libraries(&mut self.libraries);
        let deadline = is_timed.then(|| Instant::now() + LOAD_TIMEOUT);
        compile_library(&mut sandbox.state, source)?;
        let top_level = sandbox.state.lua().dump();
        let (mut functions, callbacks) = register(sandbox, views, &mut self.scratch, deadline)?;
        let assigned = Assigned::in_library(&top_level);
        let lua = &mut sandbox.state.lua();
        for (function, callback) in functions.iter_mut().zip(&callbacks) {
            lua.push_reference(callback);
            if assigned.spares_upvalues(lua) {
                function.is_stateful = false;
                function.key_use = KeyUse::of_function(&lua.dump(), table);
            }
            lua.pop(1);
        }
        let state = LibraryState::default();
        let library = Arc::new(Library { name, source: source.into(), functions, state });
        compiled.insert(lua, &library, callbacks);
        Ok(library)
    }

    /// Writes the script's reply, unless that is an error.
    pub fn run_script(
        &mut self,
        script: &Arc<Script>,
        invocation: Invocation,
        host: &mut dyn ScriptHost,
        reply: &mut Reply,
    ) -> Result<(), RunError> {
        let (sandbox, [keys, arguments], compiled) = open_scripts(&mut self.scripts);
        if !compiled.push(&mut sandbox.state.lua(), script, 0) {
            compile_script(&mut sandbox.state, &script.source)?;
            let lua = &mut sandbox.state.lua();
            lua.push_copy(-1);
            let function = lua.keep();
            compiled.insert(lua, script, vec![function]);
        }
        let lua = &mut sandbox.state.lua();
        set_global_array(lua, SCRIPT_ARRAYS[0], keys, invocation.keys);
        set_global_array(lua, SCRIPT_ARRAYS[1], arguments, invocation.arguments);
        let session = Session::new(CallKind::Run(host), &mut self.scratch);
        run(sandbox, session, 0, script.digest.as_ref(), reply)
    }

    /// Runs `library.functions[index]`, and writes its reply unless that is an error.
    pub fn run_function(
        &mut self,
        library: &Arc<Library>,
        index: usize,
        invocation: Invocation,
        host: &mut dyn ScriptHost,
        reply: &mut Reply,
    ) -> Result<(), RunError> {
        let function = &library.functions[index];
        let call = |sandbox: &mut Sandbox, scratch: &mut Scratch| {
            let lua = &mut sandbox.state.lua();
            for items in [invocation.keys, invocation.arguments] {
                lua.push_table(items.len(), 0);
                fill_array(lua, items);
            }
            let session = Session::new(CallKind::Run(host), scratch);
            run(sandbox, session, 2, function.name.as_bytes(), reply)
        };
        if function.is_stateful {
            return library.state.run(&library.source, index, &mut self.scratch, call);
        }
        let (sandbox, views, compiled) = open_libraries(&mut self.libraries);
        if !compiled.push(&mut sandbox.state.lua(), library, index) {
            let callbacks = register_again(sandbox, views, &mut self.scratch, &library.source)?;
            let lua = &mut sandbox.state.lua();
            lua.push_reference(callbacks.get(index).ok_or(LoadError::NoFunctions)?);
            compiled.insert(lua, library, callbacks);
        }
        call(sandbox, &mut self.scratch)
    }

    /// Frees the state that runs `EVAL`. A script that runs again is compiled again.
    pub fn forget_scripts(&mut self) {
        self.scripts = None;
    }

    /// Frees the state that runs functions.
    pub fn forget_libraries(&mut self) {
        self.libraries = None;
    }
}

/// The one copy of a library's variables. It is made at the first call that needs it, and goes with
/// the library.
#[derive(Default)]
pub(crate) struct LibraryState {
    /// The sandbox and the library's functions. A caller holds all shards, so this lock is never
    /// contended.
    sandbox: Mutex<Option<(Sandbox, Vec<Reference>)>>,
    used_bytes: AtomicUsize,
}

impl LibraryState {
    /// Pushes a function, for `call` to run.
    fn run(
        &self,
        source: &[u8],
        index: usize,
        scratch: &mut Scratch,
        call: impl FnOnce(&mut Sandbox, &mut Scratch) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        let mut slot = self.sandbox.lock().unwrap_or_else(PoisonError::into_inner);
        let (sandbox, callbacks) = match &mut *slot {
            Some(made) => made,
            None => {
                let (mut sandbox, views) = Sandbox::for_libraries();
                sandbox.is_private = true;
                let callbacks = register_again(&mut sandbox, &views, scratch, source)?;
                slot.insert((sandbox, callbacks))
            }
        };
        sandbox.state.lua().push_reference(callbacks.get(index).ok_or(LoadError::NoFunctions)?);
        let outcome = call(sandbox, scratch);
        self.used_bytes.store(sandbox.state.used_bytes(), Ordering::Relaxed);
        outcome
    }
}

impl fmt::Debug for LibraryState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} bytes", self.used_bytes)
    }
}

impl Library {
    /// The heap of its own state, which no interpreter counts.
    pub fn state_bytes(&self) -> usize {
        self.state.used_bytes.load(Ordering::Relaxed)
    }
}

fn open_scripts(
    slot: &mut Option<(Sandbox, [Reference; 2], Compiled<Script>)>,
) -> &mut (Sandbox, [Reference; 2], Compiled<Script>) {
    slot.get_or_insert_with(|| {
        let (sandbox, arrays) = Sandbox::for_scripts();
        (sandbox, arrays, Compiled::new())
    })
}

fn open_libraries(
    slot: &mut Option<(Sandbox, Views, Compiled<Library>)>,
) -> &mut (Sandbox, Views, Compiled<Library>) {
    slot.get_or_insert_with(|| {
        let (sandbox, views) = Sandbox::for_libraries();
        (sandbox, views, Compiled::new())
    })
}

/// The Lua functions of shared programs, by each program's address. The weak pointer keeps the
/// address from being used again, and tells when the program is gone.
struct Compiled<T> {
    entries: HashMap<*const T, (Weak<T>, Vec<Reference>)>,
    sweep_at_len: usize,
}

impl<T> Compiled<T> {
    fn new() -> Self {
        Compiled { entries: HashMap::default(), sweep_at_len: 0 }
    }

    #[inline]
    fn push(&self, lua: &mut Lua, program: &Arc<T>, index: usize) -> bool {
        let entry = self.entries.get(&Arc::as_ptr(program));
        let function = entry.and_then(|(_, functions)| functions.get(index));
        function.inspect(|function| lua.push_reference(function)).is_some()
    }

    fn insert(&mut self, lua: &mut Lua, program: &Arc<T>, functions: Vec<Reference>) {
        if self.entries.len() >= self.sweep_at_len {
            self.sweep_at_len = self.sweep(lua) * 2;
        }
        self.entries.insert(Arc::as_ptr(program), (Arc::downgrade(program), functions));
    }

    /// Returns the number of programs left.
    fn sweep(&mut self, lua: &mut Lua) -> usize {
        let dropped = self.entries.extract_if(|_, (program, _)| program.strong_count() == 0);
        dropped
            .flat_map(|(_, (_, functions))| functions)
            .for_each(|function| lua.release(function));
        self.entries.len()
    }
}

fn compile_script(state: &mut State, source: &[u8]) -> Result<(), LoadError> {
    state.compile(shebang::split(source).1, c"@user_script").map_err(LoadError::ScriptSyntax)
}

fn compile_library(state: &mut State, source: &[u8]) -> Result<(), LoadError> {
    state.compile(shebang::split(source).1, c"@user_function").map_err(LoadError::LibrarySyntax)
}

/// Runs a library's top level again, with no timeout. It has finished in time once and can read
/// nothing that varies, so it will finish again.
fn register_again(
    sandbox: &mut Sandbox,
    views: &Views,
    scratch: &mut Scratch,
    source: &[u8],
) -> Result<Vec<Reference>, LoadError> {
    compile_library(&mut sandbox.state, source)?;
    // The limit may have been lowered since, which must not fail a library on some cores only.
    let allowance_bytes = std::mem::replace(&mut scratch.allowance_bytes, usize::MAX);
    let outcome = register(sandbox, views, scratch, None);
    scratch.allowance_bytes = allowance_bytes;
    Ok(outcome?.1)
}

/// Runs the top level that is on the stack, and returns its functions and their callbacks.
fn register(
    sandbox: &mut Sandbox,
    views: &Views,
    scratch: &mut Scratch,
    deadline: Option<Instant>,
) -> Result<(Vec<Function>, Vec<Reference>), LoadError> {
    let start_bytes = sandbox.state.used_bytes();
    let mut functions = Vec::new();
    let mut session = Session::new(CallKind::Load { deadline, functions: &mut functions }, scratch);
    sandbox.show(&views.loading);
    let outcome = sandbox.state.call(&mut session, 0).map_err(|failure| match failure {
        Failure::Stopped => "ERR FUNCTION LOAD timeout".to_owned(),
        Failure::OutOfMemory => "ERR not enough memory".to_owned(),
        Failure::Raised => lossy(&raised_error(&mut sandbox.state.lua()).text),
    });
    sandbox.show(&views.running);
    clean_up(&mut sandbox.state, start_bytes);
    let (functions, callbacks): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
    match outcome {
        Ok(()) if functions.is_empty() => Err(LoadError::NoFunctions),
        Ok(()) => Ok((functions, callbacks)),
        Err(message) => {
            callbacks.into_iter().for_each(|callback| sandbox.state.lua().release(callback));
            Err(LoadError::Registration(message))
        }
    }
}

/// Calls the function on the stack, and turns its outcome into a reply.
fn run(
    sandbox: &mut Sandbox,
    mut session: Session,
    argument_count: i32,
    name: &[u8],
    reply: &mut Reply,
) -> Result<(), RunError> {
    let start_bytes = sandbox.state.used_bytes();
    let outcome = sandbox.state.call(&mut session, argument_count);
    let lua = &mut sandbox.state.lua();
    let outcome = match outcome {
        Ok(()) => write_result(lua, reply, &mut session),
        Err(failure) => Err(describe_failure(lua, failure, &session, name)),
    };
    if session.changed_settings {
        sandbox.restore_settings();
    }
    session.seeded_state.inspect(|state| session.scratch.random.resume(*state));
    session.scratch.trim();
    clean_up(&mut sandbox.state, start_bytes);
    outcome
}

/// The collector works only while scripts allocate, so a heap that one run has more than doubled
/// would otherwise stay that large.
fn clean_up(state: &mut State, start_bytes: usize) {
    state.clear_stack();
    if state.used_bytes() > start_bytes + TOLERATED_GROWTH_BYTES.max(start_bytes) {
        collect_garbage(&mut state.lua());
    }
}

fn describe_failure(lua: &mut Lua, failure: Failure, session: &Session, name: &[u8]) -> RunError {
    let name = lossy(name);
    let mut error = match failure {
        Failure::Raised => raised_error(lua),
        Failure::Stopped => RunError::killed(),
        Failure::OutOfMemory => {
            return RunError::new(format!("ERR Error running script {name}, not enough memory"));
        }
    };
    if let Some(location) = &session.location {
        let place = format!(" script: {name}, on {}:{}.", lossy(&location.source), location.line);
        error.text.extend(place.bytes());
    }
    error
}

fn raised_error(lua: &mut Lua) -> RunError {
    match lua.get(-1) {
        Value::Table => error_of_table(lua),
        Value::Text(text) => RunError::new([b"ERR ", text].concat()),
        Value::Number(number) => RunError::new(format!("ERR {number}")),
        Value::Boolean(value) => RunError::new(format!("ERR {value}")),
        other => RunError::new(format!("ERR {}", other.type_name())),
    }
}

/// A script has nowhere to keep `KEYS` or `ARGV` past its end, so the next can use the same table.
#[inline]
fn set_global_array(lua: &mut Lua, name: &str, table: &mut Reference, items: Arguments) {
    lua.push_reference(table);
    if !lua.recycle(-1) {
        lua.pop(1);
        lua.push_table(items.len(), 0);
        lua.push_copy(-1);
        lua.set_frozen(Lua::GLOBALS, false);
        lua.set_field(Lua::GLOBALS, name);
        lua.set_frozen(Lua::GLOBALS, true);
        lua.push_copy(-1);
        let old = std::mem::replace(table, lua.keep());
        lua.release(old);
    }
    fill_array(lua, items);
    lua.pop(1);
}

#[inline]
fn fill_array(lua: &mut Lua, items: Arguments) {
    for (position, item) in (1..i32::MAX).zip(items) {
        lua.push_text(item);
        lua.set_item(-2, position);
    }
}
