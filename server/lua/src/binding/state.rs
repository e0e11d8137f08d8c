//! One Lua state: its heap, and every passage between Rust and Lua.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::rc::Rc;
use std::{mem, ptr};

use mlua_sys as ffi;

use super::{Lua, Value, rondo_abort};
use crate::convert::push_error;
use crate::error::{LuaError, lossy};
use crate::session::Session;

/// A function that scripts can call. It pushes its results and returns their number.
pub type Native = fn(&mut Lua, &mut Session) -> Result<i32, LuaError>;

const INSTRUCTIONS_PER_POLL: c_int = 1000;
/// The error handler stays at the bottom of the main thread's stack.
const HANDLER_INDEX: c_int = 1;

/// The state of Lua's heap. C holds a pointer to it, as the allocator's user data.
#[repr(C)]
pub(super) struct HeapState {
    /// The size past which Lua refuses to allocate. The patched Lua reads it as the first field.
    enforced_bytes: Cell<usize>,
    /// Whether a native function is running, as 0 or 1. The patched Lua reads it as the second.
    is_in_native: Cell<usize>,
    /// What `enforced_bytes` is whenever Lua code, and not Rust, is running.
    allowed_bytes: Cell<usize>,
    used_bytes: Cell<usize>,
    /// Set only during [`State::call`].
    session: Cell<*mut c_void>,
}

impl HeapState {
    #[inline]
    pub(super) fn has_room_for(&self, extra_bytes: usize) -> bool {
        self.used_bytes.get().saturating_add(extra_bytes) <= self.allowed_bytes.get()
    }

    pub(super) fn room_bytes(&self) -> usize {
        self.allowed_bytes.get().saturating_sub(self.used_bytes.get())
    }

    #[inline]
    pub(super) fn charge(&self, bytes: usize) {
        self.allowed_bytes.set(self.allowed_bytes.get().saturating_sub(bytes));
    }
}

/// How a call into Lua failed.
pub enum Failure {
    /// The error is on top of the stack.
    Raised,
    OutOfMemory,
    Stopped,
}

pub struct State {
    state: *mut ffi::lua_State,
    shared: Rc<HeapState>,
}

// SAFETY: Lua keeps nothing for a thread, and the state is the only owner of its heap and of
// `shared`, whose count never changes.
unsafe impl Send for State {}

impl State {
    /// A state with the base, table, string and math libraries.
    pub fn new() -> State {
        let shared = Rc::new(HeapState {
            enforced_bytes: Cell::new(usize::MAX),
            is_in_native: Cell::new(0),
            allowed_bytes: Cell::new(usize::MAX),
            used_bytes: Cell::new(0),
            session: Cell::new(ptr::null_mut()),
        });
        // SAFETY: `shared` outlives the state. Opening a library raises only for want of memory,
        // and the allocator never reports that.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, Rc::as_ptr(&shared).cast_mut().cast());
            for open in
                [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math]
            {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            poll_every(state, INSTRUCTIONS_PER_POLL);
            state
        };
        let mut state = State { state, shared };
        Lua { argument_count: 0, ..state.lua() }.push_function(note_location);
        state
    }

    /// The main thread's stack.
    #[inline]
    pub fn lua(&mut self) -> Lua<'_> {
        Lua { state: self.state, shared: &self.shared, argument_count: HANDLER_INDEX }
    }

    /// Pops all that calls and their callers have left.
    #[inline]
    pub fn clear_stack(&mut self) {
        self.lua().truncate(HANDLER_INDEX);
    }

    pub fn used_bytes(&self) -> usize {
        self.shared.used_bytes.get()
    }

    /// Pushes the function that `code` compiles to, or returns the compiler's message.
    pub fn compile(&mut self, code: &[u8], name: &CStr) -> Result<(), String> {
        // SAFETY: loading is protected, and reads `code.len()` bytes.
        let status = unsafe {
            ffi::luaL_loadbuffer(self.state, code.as_ptr().cast(), code.len(), name.as_ptr())
        };
        if status == ffi::LUA_OK {
            return Ok(());
        }
        let mut lua = self.lua();
        let message = if let Value::Text(text) = lua.get(-1) { lossy(text) } else { String::new() };
        lua.pop(1);
        Err(message)
    }

    /// Calls the function that lies under its arguments, and leaves one result.
    #[inline]
    pub fn call(&mut self, session: &mut Session, argument_count: i32) -> Result<(), Failure> {
        assert!(argument_count >= 0);
        self.lua().assert_may_pop(argument_count + 1);
        let allowed_bytes = self.used_bytes().saturating_add(session.scratch.allowance_bytes);
        self.shared.allowed_bytes.set(allowed_bytes);
        self.shared.enforced_bytes.set(allowed_bytes);
        self.shared.session.set(ptr::from_mut(session).cast());
        // SAFETY: the call is protected, and `session` is not touched here until it returns.
        let status = unsafe { ffi::lua_pcall(self.state, argument_count, 1, HANDLER_INDEX) };
        self.shared.enforced_bytes.set(usize::MAX);
        self.shared.session.set(ptr::null_mut());
        if session.is_stopped {
            // SAFETY: the state is alive.
            unsafe { poll_every(self.state, INSTRUCTIONS_PER_POLL) };
            return Err(Failure::Stopped);
        }
        match status {
            ffi::LUA_OK => Ok(()),
            ffi::LUA_ERRMEM => Err(Failure::OutOfMemory),
            _ => Err(Failure::Raised),
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: nothing runs in the state, and scripts cannot make finalizers.
        unsafe { ffi::lua_close(self.state) };
    }
}

/// The error handler. It runs before the stack unwinds, and passes the error on as it is.
fn note_location(lua: &mut Lua, session: &mut Session) -> Result<i32, LuaError> {
    session.location = lua.location(1);
    Ok(1)
}

/// The allocator keeps freed blocks resident for a while, and a string that keeps growing can use
/// none of them again. So a script that nears its limit gives large ones back to the system.
///
/// # Safety
/// `block` must have been allocated with `layout`, and `new_bytes` must suit a layout.
#[cold]
unsafe fn move_and_discard(block: *mut c_void, layout: Layout, new_bytes: usize) -> *mut c_void {
    /// A multiple of every size of page.
    const PAGE_BYTES: usize = 64 << 10;
    // SAFETY: the copy stays within both blocks, and the advice within the old one, which is ours
    // until it is freed.
    unsafe {
        let mut new_block = ptr::null_mut();
        if new_bytes > 0 {
            let new_layout = Layout::from_size_align_unchecked(new_bytes, layout.align());
            new_block = alloc::alloc(new_layout);
            if new_block.is_null() {
                alloc::handle_alloc_error(new_layout);
            }
            new_block.copy_from_nonoverlapping(block.cast(), layout.size().min(new_bytes));
        }
        let skipped_bytes = block.addr().wrapping_neg() % PAGE_BYTES;
        let whole_bytes = (layout.size() - skipped_bytes) / PAGE_BYTES * PAGE_BYTES;
        libc::madvise(block.byte_add(skipped_bytes), whole_bytes, libc::MADV_DONTNEED);
        alloc::dealloc(block.cast(), layout);
        new_block.cast()
    }
}

const DISCARDED_LEAST_BYTES: usize = 1 << 20;

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    new_bytes: usize,
) -> *mut c_void {
    // SAFETY: `shared` is the pointer given to `lua_newstate`. Lua passes each block's true size,
    // and keeps sizes far below `isize::MAX`.
    unsafe {
        let layout = |bytes| Layout::from_size_align_unchecked(bytes, align_of::<f64>());
        let used_bytes = &(*shared.cast::<HeapState>()).used_bytes;
        used_bytes.set(used_bytes.get() - old_bytes + new_bytes);
        let is_discarded = old_bytes >= DISCARDED_LEAST_BYTES
            && used_bytes.get() > (*shared.cast::<HeapState>()).allowed_bytes.get() / 4;
        let new_block = match (block.is_null(), new_bytes) {
            (true, 0) => return ptr::null_mut(),
            _ if is_discarded => return move_and_discard(block, layout(old_bytes), new_bytes),
            (false, 0) => {
                alloc::dealloc(block.cast(), layout(old_bytes));
                return ptr::null_mut();
            }
            (true, _) => alloc::alloc(layout(new_bytes)),
            (false, _) => alloc::realloc(block.cast(), layout(old_bytes), new_bytes),
        };
        if new_block.is_null() {
            alloc::handle_alloc_error(layout(new_bytes));
        }
        new_block.cast()
    }
}

/// # Safety
/// `state` must be alive for `'a`.
#[inline]
unsafe fn heap_of<'a>(state: *mut ffi::lua_State) -> &'a HeapState {
    let mut shared = ptr::null_mut();
    // SAFETY: the allocator's user data is the heap's state, which outlives the Lua state.
    unsafe {
        ffi::lua_getallocf(state, &mut shared);
        &*shared.cast::<HeapState>()
    }
}

/// # Safety
/// `state` must be running under [`State::call`], with no other native function or hook active.
#[inline]
unsafe fn enter<'a>(state: *mut ffi::lua_State) -> (Lua<'a>, &'a mut Session<'a>) {
    // SAFETY: `State::call` has handed over its session, and only one frame at a time borrows it.
    unsafe {
        let shared = heap_of(state);
        let lua = Lua { state, shared, argument_count: ffi::lua_gettop(state) };
        (lua, &mut *shared.session.get().cast())
    }
}

/// Calls the [`Native`] in its first upvalue, and raises its fault.
pub(super) unsafe extern "C-unwind" fn trampoline(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: `push_closure` stored the function. Nothing with a destructor is alive at a jump.
    unsafe {
        let (mut lua, session) = enter(state);
        if session.is_stopped {
            rondo_abort(state);
        }
        let function = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        let function = mem::transmute::<*mut c_void, Native>(function);
        lua.shared.enforced_bytes.set(usize::MAX);
        lua.shared.is_in_native.set(1);
        let outcome = function(&mut lua, session)
            .and_then(|count| lua.check_memory(0).map(|()| count))
            .map_err(|fault| push_fault(&mut lua, fault));
        lua.shared.is_in_native.set(0);
        lua.shared.enforced_bytes.set(lua.shared.allowed_bytes.get());
        match outcome {
            Ok(count) => {
                assert!((0..=lua.top()).contains(&count));
                count
            }
            Err(Jump::Raise) => ffi::lua_error(state),
            Err(Jump::Abort) => rondo_abort(state),
            Err(Jump::Stop) => stop(state),
        }
    }
}

enum Jump {
    Raise,
    /// A memory error, for which no error handler runs.
    Abort,
    Stop,
}

#[cold]
fn push_fault(lua: &mut Lua, fault: LuaError) -> Jump {
    if !matches!(fault, LuaError::Top) {
        lua.truncate(lua.argument_count);
    }
    let message = match fault {
        LuaError::OutOfMemory => return Jump::Abort,
        LuaError::Stopped => return Jump::Stop,
        LuaError::Top => return Jump::Raise,
        LuaError::Reply(text) => {
            push_error(lua, format!("ERR {text}").as_bytes());
            return Jump::Raise;
        }
        LuaError::Message(message) => message,
        LuaError::Argument(position, problem) => {
            format!("bad argument #{position} to '{}' ({problem})", lua.function_name())
        }
    };
    // SAFETY: joining two strings does not raise while memory is not limited.
    unsafe {
        ffi::luaL_where(lua.state, 1);
        lua.push_text(message.as_bytes());
        ffi::lua_concat(lua.state, 2);
    }
    Jump::Raise
}

unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: hooks never run under a native function, and nothing with a destructor is alive at
    // the jump. The compiler calls the hook too, and may be running outside any session.
    unsafe {
        if heap_of(state).session.get().is_null() {
            return;
        }
        let (lua, session) = enter(state);
        if session.poll(&lua).is_err() {
            stop(state)
        }
    }
}

/// Once stopped, a thread fails again at its every instruction, so `pcall` cannot keep it going.
///
/// # Safety
/// `state` must be running, and no frame that the jump crosses may have anything to drop.
unsafe fn stop(state: *mut ffi::lua_State) -> ! {
    // SAFETY: the caller's promise.
    unsafe {
        poll_every(state, 1);
        rondo_abort(state)
    }
}

/// # Safety
/// `state` must be alive.
unsafe fn poll_every(state: *mut ffi::lua_State, instructions: c_int) {
    // SAFETY: the caller's promise.
    unsafe { ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, instructions) };
}
