//! Reads what `lua_dump` writes: the output of this process's own compiler, never a client's bytes.

const HEADER_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant<'a> {
    Number(f64),
    Text(&'a [u8]),
    Other,
}

/// A compiled function.
pub struct Prototype<'a> {
    pub upvalue_count: usize,
    pub parameter_count: usize,
    pub register_count: usize,
    pub code: Vec<Instruction>,
    pub constants: Vec<Constant<'a>>,
    pub children: Vec<Prototype<'a>>,
    pub upvalue_names: Vec<&'a [u8]>,
}

impl<'a> Prototype<'a> {
    pub fn read(dump: &'a [u8]) -> Option<Self> {
        Reader(dump.get(HEADER_BYTES..)?).prototype()
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn prototype(&mut self) -> Option<Prototype<'a>> {
        let (_source, _lines) = (self.text()?, self.bytes::<8>()?);
        let [upvalue_count, parameter_count, _is_vararg, register_count] =
            self.bytes()?.map(usize::from);
        let code = self.list(|reader| Some(Instruction(u32::from_ne_bytes(reader.bytes()?))))?;
        let constants = self.list(Self::constant)?;
        let children = self.list(Self::prototype)?;
        let _line_numbers = self.list(Self::bytes::<4>)?;
        let _locals = self.list(|reader| reader.text().and(reader.bytes::<8>()))?;
        let upvalue_names = self.list(Self::text)?;
        Some(Prototype {
            upvalue_count,
            parameter_count,
            register_count,
            code,
            constants,
            children,
            upvalue_names,
        })
    }

    fn constant(&mut self) -> Option<Constant<'a>> {
        match i32::from(self.bytes::<1>()?[0]) {
            mlua_sys::LUA_TBOOLEAN => self.bytes::<1>().map(|_| Constant::Other),
            mlua_sys::LUA_TNUMBER => self.bytes().map(f64::from_ne_bytes).map(Constant::Number),
            mlua_sys::LUA_TSTRING => self.text().map(Constant::Text),
            _ => Some(Constant::Other),
        }
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..u32::from_ne_bytes(self.bytes()?)).map(|_| read(self)).collect()
    }

    /// A string is stored with its final zero, and a missing one with length 0.
    fn text(&mut self) -> Option<&'a [u8]> {
        let len = usize::from_ne_bytes(self.bytes()?);
        self.0.split_off(..len).map(|text| &text[..len.saturating_sub(1)])
    }

    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}

/// The opcodes of `lopcodes.h`. Those that move values in the same way are joined.
#[derive(Clone, Copy, PartialEq)]
pub enum Opcode {
    Move,
    LoadConstant,
    LoadBoolean,
    LoadNil,
    GetUpvalue,
    GetGlobal,
    GetTable,
    SetGlobal,
    SetUpvalue,
    SetTable,
    NewTable,
    Method,
    Arithmetic,
    Unary,
    Concatenate,
    Jump,
    Compare,
    Test,
    TestSet,
    Call,
    Return,
    ForLoop,
    ForPrepare,
    IteratorLoop,
    SetList,
    Close,
    Closure,
    Vararg,
}

#[derive(Clone, Copy)]
pub struct Instruction(u32);

impl Instruction {
    /// From this value up, operands B and C name a constant and not a register.
    pub const FIRST_CONSTANT: usize = 256;

    pub fn operation(self) -> Option<Opcode> {
        use Opcode::*;
        #[rustfmt::skip]
        const OPERATIONS: [Opcode; 38] = [
            Move, LoadConstant, LoadBoolean, LoadNil, GetUpvalue, GetGlobal, GetTable, SetGlobal,
            SetUpvalue, SetTable, NewTable, Method, Arithmetic, Arithmetic, Arithmetic, Arithmetic,
            Arithmetic, Arithmetic, Unary, Unary, Unary, Concatenate, Jump, Compare, Compare,
            Compare, Test, TestSet, Call, Call, Return, ForLoop, ForPrepare, IteratorLoop, SetList,
            Close, Closure, Vararg,
        ];
        OPERATIONS.get(self.0 as usize & 63).copied()
    }

    /// Operands A, B and C.
    pub fn operands(self) -> (usize, usize, usize) {
        let bits = self.0 as usize;
        (bits >> 6 & 255, bits >> 23, bits >> 14 & 511)
    }

    /// B and C as one operand.
    pub fn wide_operand(self) -> usize {
        self.0 as usize >> 14
    }

    /// Where a jump at `address` leads.
    pub fn target(self, address: usize) -> usize {
        const BIAS: usize = (1 << 17) - 1;
        address + 1 + self.wide_operand() - BIAS
    }
}
