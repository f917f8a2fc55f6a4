//! From a tree of Python items to assembly text.
//!
//! Wavesmith's instructions are read by their attributes. Any other item needs only `items()` or `str()`, which
//! rocisa's and TensileInstructions' objects have.

use pyo3::exceptions::PyRecursionError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyType};
use rustc_hash::FxHashMap;
use wavesmith_builder::AssemblyWriter;

use crate::diagnostics::create_item_error;
use crate::items::{InstructionClass, Target, get_memory_tokens};

const MAX_DEPTH: usize = 500;

/// The text of `item`. With `pins`, modules that are not to be optimized become pinned regions.
#[pyfunction]
pub(crate) fn render(item: &Bound<PyAny>, target: &Target, pins: bool) -> PyResult<String> {
    let mut walk = Walk {
        assembly: AssemblyWriter::new(target.0),
        kinds: FxHashMap::default(),
        pins,
        open_modules: Vec::new(),
    };
    walk.visit_item(item)?;
    // An explicit stack, since the calling thread's may be small.
    while let Some(innermost) = walk.open_modules.last_mut() {
        match innermost.items.next() {
            Some(item) => walk.visit_item(&item?)?,
            None => walk.close_module(),
        }
    }
    Ok(walk.assembly.text)
}

/// How the items of one type are converted to text.
#[derive(Clone)]
enum ItemKind<'py> {
    Instruction(Bound<'py, InstructionClass>),
    Module,
    /// A foreign instruction, whose text lacks its memory tokens.
    WithTokens,
    /// It has temporaries, whose names need a unique number.
    Numbered,
    Text,
}

struct Walk<'py> {
    assembly: AssemblyWriter,
    /// By the address of the type, which its entry keeps alive.
    kinds: FxHashMap<usize, (Bound<'py, PyType>, ItemKind<'py>)>,
    /// False inside a pinned region too.
    pins: bool,
    /// The innermost one is last.
    open_modules: Vec<OpenModule<'py>>,
}

struct OpenModule<'py> {
    module: Bound<'py, PyAny>,
    /// The items that have not been visited.
    items: Bound<'py, PyIterator>,
    is_pinned: bool,
}

impl<'py> Walk<'py> {
    fn visit_item(&mut self, item: &Bound<'py, PyAny>) -> PyResult<()> {
        match self.get_item_kind(item)? {
            ItemKind::Instruction(class) => class
                .get()
                .write_instruction(item, &mut self.assembly)?
                .map_err(|message| self.create_error(item.py(), message))?,
            ItemKind::Module => self.open_module(item)?,
            ItemKind::WithTokens => {
                let tokens = get_memory_tokens(&item.call_method0(intern!(item.py(), "getMemToken"))?)?;
                self.assembly.add_text(item.str()?.to_str()?, &tokens);
            }
            ItemKind::Numbered => {
                let text = item.call_method1("_numbered_text", (self.assembly.text.len(),))?;
                self.assembly.add_lines(text.extract()?);
            }
            ItemKind::Text => self.assembly.add_text(item.str()?.to_str()?, &[]),
        }
        Ok(())
    }

    fn open_module(&mut self, module: &Bound<'py, PyAny>) -> PyResult<()> {
        let py = module.py();
        if self.open_modules.len() == MAX_DEPTH {
            return Err(PyRecursionError::new_err(format!(
                "modules nest {MAX_DEPTH} deep: does one contain itself?"
            )));
        }
        let is_no_opt = module.getattr_opt(intern!(py, "isNoOpt"))?.map(|method| method.call0()?.is_truthy());
        let is_pinned = self.pins && is_no_opt.transpose()? == Some(true);
        if is_pinned {
            self.set_pinned(true);
        }
        let items = module.call_method0(intern!(py, "items"))?.try_iter()?;
        self.open_modules.push(OpenModule { module: module.clone(), items, is_pinned });
        Ok(())
    }

    fn close_module(&mut self) {
        if self.open_modules.pop().is_some_and(|open| open.is_pinned) {
            self.set_pinned(false);
        }
    }

    fn set_pinned(&mut self, is_pinned: bool) {
        self.assembly.set_pinned(is_pinned);
        self.pins = !is_pinned;
    }

    fn get_item_kind(&mut self, item: &Bound<'py, PyAny>) -> PyResult<ItemKind<'py>> {
        let address = item.get_type_ptr() as usize;
        if let Some((_, kind)) = self.kinds.get(&address) {
            return Ok(kind.clone());
        }
        let kind = ItemKind::from_class(&item.get_type())?;
        self.kinds.insert(address, (item.get_type(), kind.clone()));
        Ok(kind)
    }

    fn create_error(&self, py: Python, message: String) -> PyErr {
        let name = self
            .open_modules
            .last()
            .and_then(|open| open.module.getattr("name").ok()?.extract::<String>().ok());
        create_item_error(py, &name.filter(|name| !name.is_empty()).unwrap_or("<module>".to_owned()), message)
    }
}

impl<'py> ItemKind<'py> {
    fn from_class(class: &Bound<'py, PyType>) -> PyResult<ItemKind<'py>> {
        // A subclass may have a text of its own. A macro has items too, but its text puts them between directives.
        let is_macro = class
            .mro()
            .iter()
            .any(|base| base.getattr("__name__").is_ok_and(|name| name.to_string() == "Macro"));
        Ok(match class.getattr_opt("_native")? {
            Some(native) if class.getattr("__str__")?.is(class.getattr("_text")?) => {
                ItemKind::Instruction(native.cast_into()?)
            }
            None if class.hasattr("items")? && !is_macro => ItemKind::Module,
            None if class.hasattr("_numbered_text")? => ItemKind::Numbered,
            None if class.hasattr("getMemToken")? => ItemKind::WithTokens,
            _ => ItemKind::Text,
        })
    }
}
