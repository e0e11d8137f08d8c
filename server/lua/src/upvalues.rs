//! Finds out whether a function can see anything of its library that changes.
//!
//! The globals are frozen, so a function reaches its library's top level only through upvalues. A
//! top level can read nothing that varies, so its numbers and strings are the same on every core.

use foldhash::HashSet;

use crate::binding::{Lua, Value};
use crate::bytecode::{Opcode, Prototype};

/// The variables that some function of a library assigns as upvalues. They are known only by name,
/// so all variables of that name count as assigned.
pub struct Assigned<'a>(Option<HashSet<&'a [u8]>>);

impl<'a> Assigned<'a> {
    /// Takes the bytecode of the top level.
    pub fn in_library(bytecode: &'a [u8]) -> Self {
        let mut names = HashSet::default();
        let is_known = Prototype::read(bytecode).and_then(|top| collect(&top, &mut names));
        Assigned(is_known.map(|()| names))
    }

    /// Whether each upvalue of the function on top of the stack is sure to stay as it is. A table
    /// or a function may change or hide what does, so neither counts as constant.
    pub fn spares_upvalues(&self, lua: &mut Lua) -> bool {
        for position in 1.. {
            let Some(name) = lua.push_upvalue(-1, position) else { break };
            let is_plain = matches!(
                lua.get(-1),
                Value::Nil | Value::Boolean(_) | Value::Number(_) | Value::Text(_)
            );
            lua.pop(1);
            if !is_plain || self.0.as_ref().is_none_or(|names| names.contains(&*name)) {
                return false;
            }
        }
        true
    }
}

fn collect<'a>(function: &Prototype<'a>, names: &mut HashSet<&'a [u8]>) -> Option<()> {
    let mut code = function.code.iter();
    while let Some(instruction) = code.next() {
        match (instruction.operation()?, instruction.operands()) {
            (Opcode::SetUpvalue, (_, index, _)) => {
                names.insert(function.upvalue_names.get(index)?);
            }
            // A long list's block number takes the place of the next instruction.
            (Opcode::SetList, (_, _, 0)) => _ = code.next(),
            _ => {}
        }
    }
    function.children.iter().try_for_each(|child| collect(child, names))
}
