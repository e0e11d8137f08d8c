//! Finds out what each register may hold at each instruction, and so what `redis.call` is given.
//!
//! `KEYS`, `redis` and `redis.call` are followed from their globals. If one of them goes where it
//! cannot be followed, such as into a table or to another function, the analysis gives up, which
//! every function here says with `None`.

use crate::bytecode::{Constant, Instruction, Opcode, Prototype};

/// The most registers that the analysis visits, over all instructions. It bounds both time and
/// memory.
const WORK_LIMIT: usize = 1_000_000;

/// What is known about a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact<'a> {
    /// Any value that is not one of the guarded ones below.
    Plain,
    Text(&'a [u8]),
    /// An element of `KEYS`, or nil, which `redis.call` refuses.
    Key,
    /// The element of `ARGV` at this index, from 0.
    Argument(usize),
    Unpack,
    /// `pairs` or `ipairs`.
    Pairs,
    /// The function that those return.
    Iterator,
    /// `ARGV`. It may go anywhere, but then its elements are no longer known.
    Arguments,
    // The guarded values.
    Keys,
    Redis,
    /// `redis.call` or `redis.pcall`.
    Call,
    /// Possibly any of them, so not to be touched.
    Unknown,
}

impl Fact<'_> {
    fn is_guarded(self) -> bool {
        matches!(self, Fact::Keys | Fact::Redis | Fact::Call | Fact::Unknown)
    }
}

/// The command of a `redis.call`.
#[derive(Clone, Copy)]
pub enum CommandName<'a> {
    Constant(&'a [u8]),
    Argument(usize),
}

/// The arguments of a `redis.call`.
#[derive(Debug)]
pub struct CallSite {
    pub subcommand: Option<Vec<u8>>,
    /// For each argument, from the command's name on, whether it is a declared key.
    pub is_key: Vec<bool>,
    /// If any number of further arguments may follow, whether those are declared keys.
    pub rest_is_keys: Option<bool>,
}

pub fn find_calls<'a>(
    function: &Prototype<'a>,
    parameters: &[Fact<'a>],
) -> Option<Vec<(CommandName<'a>, CallSite)>> {
    let mut findings = Findings { calls: Vec::new(), arguments_escape: false, work: 0 };
    analyze(function, parameters, &vec![Fact::Plain; function.upvalue_count], &mut findings)?;
    let needs_arguments =
        findings.calls.iter().any(|(name, _)| matches!(name, CommandName::Argument(_)));
    (!(needs_arguments && findings.arguments_escape)).then_some(findings.calls)
}

struct Findings<'a> {
    calls: Vec<(CommandName<'a>, CallSite)>,
    arguments_escape: bool,
    work: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct Register<'a> {
    fact: Fact<'a>,
    /// A closure shares this register, and its analysis relies on `fact` staying true.
    is_captured: bool,
}

impl<'a> Register<'a> {
    /// What is true of a register that is one of two.
    fn join(self, other: Self) -> Self {
        let is_captured = self.is_captured || other.is_captured;
        let matters = |fact: Fact| fact.is_guarded() || fact == Fact::Arguments;
        let fact = match (self.fact, other.fact) {
            (left, right) if left == right => left,
            (left, right) if is_captured || matters(left) || matters(right) => Fact::Unknown,
            _ => Fact::Plain,
        };
        Register { fact, is_captured }
    }
}

#[derive(Clone)]
struct RegisterState<'a> {
    registers: Vec<Register<'a>>,
    /// After a call or `...` that yields any number of values: where they start, and what they are.
    /// Only the very next instruction reads this, so it needs no joining.
    rest: (usize, Fact<'a>),
}

/// Visits instructions until what is known at each of them no longer changes.
fn analyze<'a>(
    function: &Prototype<'a>,
    parameters: &[Fact<'a>],
    upvalues: &[Fact<'a>],
    findings: &mut Findings<'a>,
) -> Option<()> {
    let plain = Register { fact: Fact::Plain, is_captured: false };
    let mut registers = vec![plain; function.register_count];
    for (register, fact) in registers.iter_mut().zip(parameters).take(function.parameter_count) {
        register.fact = *fact;
    }
    let mut frames = vec![None; function.code.len()];
    let mut pending = vec![(0, RegisterState { registers, rest: (0, Fact::Plain) })];
    while let Some((address, mut frame)) = pending.pop() {
        findings.work += function.register_count;
        require(findings.work <= WORK_LIMIT)?;
        let known: &mut Option<RegisterState> = frames.get_mut(address)?;
        if let Some(known) = known {
            for (register, other) in frame.registers.iter_mut().zip(&known.registers) {
                *register = register.join(*other);
            }
            if frame.registers == known.registers {
                continue;
            }
        }
        *known = Some(frame.clone());
        InstructionEffect { function, upvalues, findings, pending: &mut pending, frame }
            .run(address)?;
    }
    Some(())
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// The effect of one instruction.
struct InstructionEffect<'s, 'a> {
    function: &'s Prototype<'a>,
    upvalues: &'s [Fact<'a>],
    findings: &'s mut Findings<'a>,
    pending: &'s mut Vec<(usize, RegisterState<'a>)>,
    frame: RegisterState<'a>,
}

impl<'a> InstructionEffect<'_, 'a> {
    fn run(mut self, address: usize) -> Option<()> {
        let instruction = *self.function.code.get(address)?;
        let (a, b, c) = instruction.operands();
        let mut next = address + 1;
        match instruction.operation()? {
            Opcode::Jump => next = instruction.target(address),
            Opcode::LoadBoolean => {
                self.clear(a..=a)?;
                next += usize::from(c != 0);
            }
            Opcode::Compare | Opcode::Test => self.branch(address + 2),
            Opcode::TestSet => {
                self.branch(address + 2);
                self.write(a, self.read(b)?)?;
            }
            Opcode::ForPrepare => {
                self.clear(a..=a + 2)?;
                next = instruction.target(address);
            }
            Opcode::ForLoop => {
                self.branch(next);
                self.clear(a + 3..=a + 3)?;
                next = instruction.target(address);
            }
            Opcode::IteratorLoop => {
                self.iterate(a, c)?;
                self.branch(address + 2);
            }
            Opcode::Return => return self.release(a..self.end_of_values(a, b)),
            Opcode::SetList => {
                self.release(a + 1..self.end_of_values(a + 1, if b == 0 { 0 } else { b + 1 }))?;
                // A long list's block number takes the place of the next instruction.
                next += usize::from(c == 0);
            }
            Opcode::Closure => next += self.closure(address, instruction)?,
            operation => self.compute(operation, instruction)?,
        }
        self.pending.push((next, self.frame));
        Some(())
    }

    /// The operations that go on to the next instruction.
    fn compute(&mut self, operation: Opcode, instruction: Instruction) -> Option<()> {
        let (a, b, c) = instruction.operands();
        match operation {
            Opcode::Move => self.write(a, self.read(b)?),
            Opcode::LoadConstant => self.write(a, self.constant(instruction.wide_operand())?),
            Opcode::LoadNil => self.clear(a..=b),
            Opcode::GetUpvalue => self.write(a, *self.upvalues.get(b)?),
            Opcode::GetGlobal => self.write(a, global(self.constant(instruction.wide_operand())?)),
            Opcode::GetTable => self.write(a, self.index(b, c)?),
            Opcode::SetGlobal => self.release([a]),
            Opcode::SetUpvalue => {
                require(*self.upvalues.get(b)? == Fact::Plain)?;
                self.release([a])
            }
            Opcode::SetTable => self.release([a, b, c]),
            // No metatable can see the operand of these: `KEYS` has none, nor has a function.
            Opcode::NewTable | Opcode::Unary => self.clear(a..=a),
            Opcode::Method => self.release([b, c]).and_then(|()| self.clear(a..=a + 1)),
            Opcode::Arithmetic => self.release([b, c]).and_then(|()| self.clear(a..=a)),
            Opcode::Concatenate => self.release(b..=c).and_then(|()| self.clear(a..=a)),
            Opcode::Call => self.call(a, b, c),
            Opcode::Vararg => self.give_results(a, b, Fact::Plain),
            Opcode::Close => {
                let closed = self.frame.registers.iter_mut().skip(a);
                closed.for_each(|register| register.is_captured = false);
                Some(())
            }
            _ => None,
        }
    }

    fn branch(&mut self, address: usize) {
        self.pending.push((address, self.frame.clone()));
    }

    fn constant(&self, index: usize) -> Option<Fact<'a>> {
        Some(match self.function.constants.get(index)? {
            Constant::Text(text) => Fact::Text(text),
            _ => Fact::Plain,
        })
    }

    /// A register or a constant.
    fn read(&self, operand: usize) -> Option<Fact<'a>> {
        match operand.checked_sub(Instruction::FIRST_CONSTANT) {
            Some(index) => self.constant(index),
            None => Some(self.frame.registers.get(operand)?.fact),
        }
    }

    fn write(&mut self, register: usize, fact: Fact<'a>) -> Option<()> {
        let register = self.frame.registers.get_mut(register)?;
        if !register.is_captured {
            register.fact = fact;
            return Some(());
        }
        require(register.fact == Fact::Plain)?;
        self.release_fact(fact)
    }

    fn clear(&mut self, registers: impl IntoIterator<Item = usize>) -> Option<()> {
        registers.into_iter().try_for_each(|register| self.write(register, Fact::Plain))
    }

    /// These operands go where they cannot be followed.
    fn release(&mut self, operands: impl IntoIterator<Item = usize>) -> Option<()> {
        operands.into_iter().try_for_each(|operand| self.release_fact(self.read(operand)?))
    }

    fn release_fact(&mut self, fact: Fact) -> Option<()> {
        self.findings.arguments_escape |= fact == Fact::Arguments;
        require(!fact.is_guarded())
    }

    /// Where the values from `first` end, given their number plus one, or 0 for an open number.
    fn end_of_values(&self, first: usize, count_operand: usize) -> usize {
        count_operand.checked_sub(1).map_or(self.frame.rest.0, |count| first + count)
    }

    fn give_results(&mut self, first: usize, count_operand: usize, fact: Fact<'a>) -> Option<()> {
        self.frame.rest = (first, fact);
        (first..first + count_operand.saturating_sub(1)).try_for_each(|at| self.write(at, fact))
    }

    fn index(&self, table: usize, key: usize) -> Option<Fact<'a>> {
        let constant = key.checked_sub(Instruction::FIRST_CONSTANT);
        let constant = constant.and_then(|index| self.function.constants.get(index));
        // An `__index` function would be handed the key.
        let key =
            Some(self.read(key)?).filter(|key| !key.is_guarded() && *key != Fact::Arguments)?;
        match (self.read(table)?, key, constant) {
            (Fact::Keys, ..) => Some(Fact::Key),
            (Fact::Redis, Fact::Text(b"call" | b"pcall"), _) => Some(Fact::Call),
            (Fact::Redis, Fact::Text(_), _) => Some(Fact::Plain),
            (Fact::Arguments, _, Some(Constant::Number(at))) if *at >= 1.0 && at.fract() == 0.0 => {
                Some(Fact::Argument(*at as usize - 1))
            }
            (table, ..) => (!table.is_guarded()).then_some(Fact::Plain),
        }
    }

    fn call(&mut self, callee: usize, count_operand: usize, result_operand: usize) -> Option<()> {
        let mut arguments = callee + 1..self.end_of_values(callee + 1, count_operand);
        let first = arguments.clone().next().and_then(|register| self.read(register));
        let mut result = Fact::Plain;
        match (self.read(callee)?, first) {
            (Fact::Call, _) => self.note_call(arguments.clone(), count_operand == 0)?,
            (Fact::Unpack, Some(table @ (Fact::Keys | Fact::Arguments))) => {
                arguments.next();
                result = if table == Fact::Keys { Fact::Key } else { Fact::Plain };
            }
            // Three results, as the head of a `for` takes them.
            (Fact::Pairs, Some(table @ (Fact::Keys | Fact::Arguments))) if result_operand == 4 => {
                self.write(callee, Fact::Iterator)?;
                self.write(callee + 1, table)?;
                return self.write(callee + 2, Fact::Plain);
            }
            (function, _) => self.release_fact(function)?,
        }
        self.release(arguments)?;
        self.give_results(callee, result_operand, result)
    }

    fn note_call(&mut self, arguments: std::ops::Range<usize>, is_open: bool) -> Option<()> {
        let facts = arguments.map(|register| self.read(register)).collect::<Option<Vec<_>>>()?;
        let name = match facts.first()? {
            Fact::Text(name) => CommandName::Constant(name),
            Fact::Argument(index) => CommandName::Argument(*index),
            _ => return None,
        };
        let call = CallSite {
            subcommand: if let [_, Fact::Text(text), ..] = facts[..] {
                Some(text.into())
            } else {
                None
            },
            is_key: facts.iter().map(|fact| *fact == Fact::Key).collect(),
            rest_is_keys: is_open.then_some(self.frame.rest.1 == Fact::Key),
        };
        self.findings.calls.push((name, call));
        Some(())
    }

    fn iterate(&mut self, base: usize, variable_count: usize) -> Option<()> {
        let value = match (self.read(base)?, self.read(base + 1)?) {
            (Fact::Iterator, Fact::Keys) => Fact::Key,
            (Fact::Iterator, Fact::Arguments) => Fact::Plain,
            _ => self.release([base, base + 1]).map(|()| Fact::Plain)?,
        };
        self.release([base + 2])?;
        self.clear(base + 2..base + 3 + variable_count)?;
        if variable_count >= 2 { self.write(base + 4, value) } else { Some(()) }
    }

    /// Analyzes a nested function, and returns the number of captures that follow the instruction.
    fn closure(&mut self, address: usize, instruction: Instruction) -> Option<usize> {
        let child = self.function.children.get(instruction.wide_operand())?;
        self.write(instruction.operands().0, Fact::Plain)?;
        let captures = self.function.code.get(address + 1..)?.get(..child.upvalue_count)?;
        let upvalues = captures.iter().map(|capture| self.capture(*capture));
        let upvalues = upvalues.collect::<Option<Vec<_>>>()?;
        self.findings.work += child.code.len();
        analyze(child, &[], &upvalues, self.findings)?;
        Some(captures.len())
    }

    fn capture(&mut self, instruction: Instruction) -> Option<Fact<'a>> {
        let (_, source, _) = instruction.operands();
        if instruction.operation()? == Opcode::GetUpvalue {
            return self.upvalues.get(source).copied();
        }
        let register = self.frame.registers.get_mut(source)?;
        // A captured constant is treated as unknown, so that the closure may assign the variable.
        if let Fact::Text(_) | Fact::Argument(_) = register.fact {
            register.fact = Fact::Plain;
        }
        register.is_captured = true;
        Some(register.fact)
    }
}

fn global(name: Fact) -> Fact<'static> {
    match name {
        Fact::Text(b"KEYS") => Fact::Keys,
        Fact::Text(b"ARGV") => Fact::Arguments,
        Fact::Text(b"redis" | b"server") => Fact::Redis,
        Fact::Text(b"unpack") => Fact::Unpack,
        Fact::Text(b"pairs" | b"ipairs") => Fact::Pairs,
        // The other ways to the globals.
        Fact::Text(b"_G" | b"load" | b"loadstring") => Fact::Unknown,
        _ => Fact::Plain,
    }
}
