//! The supported types, and the layout of each in dwords.

use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::scanner::{Parsed, Scanner};
use wavesmith_lower::Float;

const MAX_VECTOR_LENGTH: u64 = 64;
const MAX_RANK: usize = 32;

/// The type of each `!name` alias.
pub(super) type Aliases<'text> = FxHashMap<&'text str, Type>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Scalar(Element),
    /// Elements of 8 and 16 bits are packed, lowest first.
    Vector(usize, Element),
    /// Its dwords are MLIR's descriptor: two pointers, the offset, the sizes and the strides, of 64 bits each.
    MemRef(Rc<MemRef>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Element {
    Integer(u32),
    Index,
    Float(Float),
    /// An 8-bit float, which supports no arithmetic.
    Byte(&'static str),
}

/// `None` stands for `?`.
#[derive(Debug, PartialEq)]
pub(super) struct MemRef {
    pub(super) element: Element,
    pub(super) sizes: Vec<Option<i64>>,
    pub(super) strides: Vec<Option<i64>>,
    pub(super) offset: Option<i64>,
    pub(super) is_global: bool,
}

const ELEMENTS: &[(&str, Element)] = &[
    ("i1", Element::BOOLEAN),
    ("i8", Element::Integer(8)),
    ("i16", Element::Integer(16)),
    ("i32", Element::Integer(32)),
    ("i64", Element::Integer(64)),
    ("index", Element::Index),
    ("f16", Element::Float(Float::F16)),
    ("bf16", Element::Float(Float::Bf16)),
    ("f32", Element::Float(Float::F32)),
    ("f64", Element::Float(Float::F64)),
];
const BYTE_FLOATS: &[&str] = &["f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU"];

impl Type {
    pub(super) const I32: Type = Type::Scalar(Element::Integer(32));
    pub(super) const INDEX: Type = Type::Scalar(Element::Index);

    pub(super) fn parse(scanner: &mut Scanner, aliases: &Aliases) -> Parsed<Type> {
        let start = scanner.position();
        if let Some(name) = scanner.eat_sigil_name(b'!') {
            let unknown = || scanner.create_error_since(start, format!("the type `{name}` is not supported"));
            return aliases.get(name).cloned().ok_or_else(unknown);
        }
        if scanner.eat_keyword("memref") {
            return Ok(Type::MemRef(Rc::new(MemRef::parse(scanner, aliases)?)));
        }
        if !scanner.eat_keyword("vector") {
            return Element::parse(scanner, aliases).map(Type::Scalar);
        }
        scanner.expect("<")?;
        let (shape, element) = (parse_shape(scanner)?, Element::parse(scanner, aliases)?);
        scanner.expect(">")?;
        match shape[..] {
            [Some(length @ 1..)] if length as u64 <= MAX_VECTOR_LENGTH => {
                Ok(Type::Vector(length as usize, element))
            }
            _ => Err(scanner.create_error_since(
                start,
                format!("a vector has one dimension of 1 to {MAX_VECTOR_LENGTH} elements"),
            )),
        }
    }

    /// The types after `->`: one, or a list in parentheses.
    pub(super) fn parse_results(scanner: &mut Scanner, aliases: &Aliases) -> Parsed<Vec<Type>> {
        if !scanner.eat("(") {
            return Ok(vec![Type::parse(scanner, aliases)?]);
        }
        scanner.parse_list(")", |scanner| Type::parse_with_attributes(scanner, aliases))
    }

    /// The type of an argument or a result, with its attributes.
    pub(super) fn parse_with_attributes(scanner: &mut Scanner, aliases: &Aliases) -> Parsed<Type> {
        let (parsed, start) = (Type::parse(scanner, aliases)?, scanner.position());
        let changes_convention =
            |name| ["llvm.inreg", "llvm.signext"].into_iter().find(|known| known.as_bytes() == name);
        match scanner.parse_attributes()?.into_iter().find_map(|(name, _)| changes_convention(name)) {
            Some(name) => Err(scanner.create_error_since(start, format!("`{name}` is not supported"))),
            None => scanner.skip_location().map(|()| parsed),
        }
    }

    /// The number of its elements, and their type. A memref's elements are its descriptor's fields.
    pub(super) fn get_elements(&self) -> (usize, Element) {
        match self {
            Type::Scalar(element) => (1, *element),
            Type::Vector(length, element) => (*length, *element),
            Type::MemRef(memref) => (3 + 2 * memref.sizes.len(), Element::Index),
        }
    }

    /// The same shape with other elements.
    pub(super) fn with_element(&self, element: Element) -> Type {
        if let Type::Vector(length, _) = self {
            Type::Vector(*length, element)
        } else {
            Type::Scalar(element)
        }
    }

    pub(super) fn bits(&self) -> u32 {
        let (length, element) = self.get_elements();
        length as u32 * element.bits()
    }
}

impl Element {
    pub(super) const BOOLEAN: Element = Element::Integer(1);

    fn parse(scanner: &mut Scanner, aliases: &Aliases) -> Parsed<Element> {
        let start = scanner.position();
        let name = scanner
            .eat_identifier()
            .or_else(|| scanner.eat_sigil_name(b'!'))
            .ok_or_else(|| scanner.create_expected_error("a type"))?;
        if let Some(Type::Scalar(element)) = aliases.get(name) {
            return Ok(*element);
        }
        let known_element = ELEMENTS.iter().find(|(known, _)| *known == name).map(|&(_, element)| element);
        let byte = || BYTE_FLOATS.iter().find(|known| **known == name).map(|name| Element::Byte(name));
        known_element.or_else(byte).ok_or_else(|| {
            scanner.create_error_since(start, format!("the type `{name}` is not supported here"))
        })
    }

    pub(super) fn bits(self) -> u32 {
        match self {
            Element::Integer(bits) => bits,
            Element::Index => 64,
            Element::Float(format) => format.bits(),
            Element::Byte(_) => 8,
        }
    }

    /// The distance in bits between consecutive elements of a vector. Each boolean occupies a whole dword.
    pub(super) fn get_stride_bits(self) -> usize {
        if self == Element::BOOLEAN { 32 } else { self.bits() as usize }
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Element::Integer(_) | Element::Index)
    }
}

impl MemRef {
    fn parse(scanner: &mut Scanner, aliases: &Aliases) -> Parsed<MemRef> {
        let start = scanner.position();
        scanner.expect("<")?;
        let (sizes, element) = (parse_shape(scanner)?, Element::parse(scanner, aliases)?);
        if sizes.len() > MAX_RANK || element == Element::BOOLEAN {
            return Err(scanner.create_error_since(
                start,
                format!("a memref has at most {MAX_RANK} dimensions, and no `i1` elements"),
            ));
        }
        let mut strides: Vec<Option<i64>> = vec![Some(1); sizes.len()];
        for inner in (1..sizes.len()).rev() {
            strides[inner - 1] =
                strides[inner].zip(sizes[inner]).map(|(stride, size)| stride.wrapping_mul(size));
        }
        let mut memref = MemRef { element, sizes, strides, offset: Some(0), is_global: false };
        while scanner.eat(",") {
            if scanner.eat_keyword("strided") {
                memref.parse_layout(scanner)?
            } else {
                memref.parse_space(scanner)?
            }
        }
        scanner.expect(">").map(|()| memref)
    }

    fn parse_layout(&mut self, scanner: &mut Scanner) -> Parsed<()> {
        let extent = |scanner: &mut Scanner| {
            Ok(if scanner.eat("?") { None } else { Some(scanner.parse_integer()? as i64) })
        };
        scanner.expect("<")?;
        let start = scanner.position();
        scanner.expect("[")?;
        self.strides = scanner.parse_list("]", extent)?;
        if self.strides.len() != self.sizes.len() {
            return Err(scanner.create_error_since(
                start,
                format!("expected {} strides, one for each dimension", self.sizes.len()),
            ));
        }
        if scanner.eat(",") {
            scanner.expect_keyword("offset")?;
            scanner.expect(":")?;
            self.offset = extent(scanner)?;
        }
        scanner.expect(">")
    }

    fn parse_space(&mut self, scanner: &mut Scanner) -> Parsed<()> {
        let unsupported = scanner.create_expected_error("a `strided` layout or the global memory space");
        if scanner.eat_sigil_name(b'#') == Some("#gpu.address_space")
            && scanner.eat("<")
            && scanner.eat_keyword("global")
        {
            self.is_global = true;
            return scanner.expect(">");
        }
        let Ok(space @ (0 | 1)) = scanner.parse_integer() else { return Err(unsupported) };
        self.is_global = space == 1;
        if scanner.eat(":") { scanner.skip_token() } else { Ok(()) }
    }
}

/// The `4x?x` before an element type.
fn parse_shape(scanner: &mut Scanner) -> Parsed<Vec<Option<i64>>> {
    let mut sizes = Vec::new();
    while scanner.peek() == b'?' || scanner.peek().is_ascii_digit() {
        sizes.push(if scanner.eat("?") { None } else { Some(scanner.parse_count()? as i64) });
        scanner.expect("x")?;
    }
    Ok(sizes)
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let extent = |extent: &Option<i64>| extent.map_or("?".to_owned(), |extent| extent.to_string());
        match self {
            Type::Scalar(element) => write!(out, "{element}"),
            Type::Vector(length, element) => write!(out, "vector<{length}x{element}>"),
            Type::MemRef(memref) => {
                let shape: String = memref.sizes.iter().map(|size| extent(size) + "x").collect();
                write!(out, "memref<{shape}{}", memref.element)?;
                if out.alternate() {
                    let strides: Vec<String> = memref.strides.iter().map(extent).collect();
                    write!(out, ", strided<[{}], offset: {}>", strides.join(", "), extent(&memref.offset))?;
                    write!(out, ", {}", u8::from(memref.is_global))?;
                }
                write!(out, ">")
            }
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Element::Byte(name) => out.write_str(name),
            _ => out.write_str(ELEMENTS.iter().find(|(_, known)| known == self).map_or("", |(name, _)| name)),
        }
    }
}
