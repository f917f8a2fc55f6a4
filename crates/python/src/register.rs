//! rocisa's registers. They are native because a generator makes several for every instruction.

use std::hash::{Hash, Hasher};

use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyString};
use rustc_hash::FxHasher;
use wavesmith_builder::{Naming, Register};
use wavesmith_isa::Half;

use crate::gc::untrack;

/// One register or a tuple of them. Index or slice it for a part.
#[pyclass(module = "wavesmith.rocisa.container", eq)]
#[derive(PartialEq)]
pub(crate) struct RegisterContainer(pub(crate) Register);

/// The name of a symbolic register, such as `ValuC+4`. Changes reach that register.
#[pyclass(module = "wavesmith.rocisa.container", frozen)]
pub(crate) struct RegName(Py<RegisterContainer>);

/// The kind of its naming, its name, its index, and its source modifiers.
type PickleState = (u8, String, u32, bool, bool, Option<bool>);

/// A VGPR or a tuple: `vgpr(4, 2)` is `v[4:5]`, and `vgpr("Acc+1")` is `v[vgprAcc+1]`.
#[pyfunction]
#[pyo3(signature = (idx=None, regNum=1.0, isMacro=false, isAbs=false, isOff=false, *, name=None))]
#[expect(non_snake_case)]
pub(crate) fn vgpr<'py>(
    py: Python<'py>,
    idx: Option<&Bound<PyAny>>,
    regNum: f64,
    isMacro: bool,
    isAbs: bool,
    isOff: bool,
    name: Option<&Bound<PyAny>>,
) -> PyResult<Bound<'py, RegisterContainer>> {
    wrap_register(
        py,
        Register { is_absolute: isAbs, ..create_register("v", idx.or(name), regNum, isMacro, isOff)? },
    )
}

/// An SGPR or a tuple, by number or by name.
#[pyfunction]
#[pyo3(signature = (idx=None, regNum=1.0, isMacro=false, isOff=false, *, name=None))]
#[expect(non_snake_case)]
pub(crate) fn sgpr<'py>(
    py: Python<'py>,
    idx: Option<&Bound<PyAny>>,
    regNum: f64,
    isMacro: bool,
    isOff: bool,
    name: Option<&Bound<PyAny>>,
) -> PyResult<Bound<'py, RegisterContainer>> {
    wrap_register(py, create_register("s", idx.or(name), regNum, isMacro, isOff)?)
}

/// An AGPR or a tuple, by number or by name.
#[pyfunction]
#[pyo3(signature = (idx=None, regNum=1.0, *, name=None))]
#[expect(non_snake_case)]
pub(crate) fn accvgpr<'py>(
    py: Python<'py>,
    idx: Option<&Bound<PyAny>>,
    regNum: f64,
    name: Option<&Bound<PyAny>>,
) -> PyResult<Bound<'py, RegisterContainer>> {
    wrap_register(py, create_register("acc", idx.or(name), regNum, false, false)?)
}

/// `mgpr(0)` is M0.
#[pyfunction]
#[pyo3(signature = (idx, regNum=1.0))]
#[expect(non_snake_case)]
pub(crate) fn mgpr<'py>(
    py: Python<'py>,
    idx: &Bound<PyAny>,
    regNum: f64,
) -> PyResult<Bound<'py, RegisterContainer>> {
    wrap_register(py, create_register("m", Some(idx), regNum, false, false)?)
}

#[pyfunction]
pub(crate) fn create_virtual_register(file: &str, name: &str, count: f64) -> PyResult<RegisterContainer> {
    Register::new_virtual(parse_register_file(file)?, name, round_count(count)?)
        .map(RegisterContainer)
        .map_err(PyValueError::new_err)
}

fn wrap_register(py: Python<'_>, register: Register) -> PyResult<Bound<'_, RegisterContainer>> {
    Bound::new(py, RegisterContainer(register)).inspect(|object| untrack(object.as_any()))
}

fn create_register(
    file: &'static str,
    index_or_name: Option<&Bound<PyAny>>,
    count: f64,
    is_macro: bool,
    is_off: bool,
) -> PyResult<Register> {
    let index_or_name =
        index_or_name.ok_or_else(|| PyTypeError::new_err("a register requires a number or a name"))?;
    let (naming, index) = match index_or_name.cast::<PyString>() {
        _ if is_off => (Naming::Off, 0),
        Ok(name) if is_macro => (Naming::MacroParameter(name.to_str()?.into()), 0),
        Ok(name) => (Naming::Symbol(name.to_str()?.into()), 0),
        Err(_) => (Naming::Number, convert_index(index_or_name.extract()?)?),
    };
    Ok(Register::new(file, naming, index, round_count(count)?))
}

fn convert_index(index: i64) -> PyResult<u32> {
    index.try_into().map_err(|_| PyValueError::new_err(format!("register number {index} is out of range")))
}

/// Generators compute counts from byte sizes, so a fraction of a register rounds up.
fn round_count(count: f64) -> PyResult<u32> {
    if count > 0.0 {
        Ok(count.ceil() as u32)
    } else {
        Err(PyValueError::new_err(format!("regNum must be positive, not {count}")))
    }
}

fn parse_register_file(name: &str) -> PyResult<&'static str> {
    let file = Register::FILES.into_iter().find(|file| *file == name);
    file.ok_or_else(|| {
        PyValueError::new_err(format!("regType must be one of {:?}, not {name:?}", Register::FILES))
    })
}

#[pymethods]
#[expect(non_snake_case)]
impl RegisterContainer {
    #[new]
    #[pyo3(signature = (regType, regName=None, regIdx=0, regNum=1.0))]
    fn new(regType: &str, regName: Option<&Bound<PyAny>>, regIdx: i64, regNum: f64) -> PyResult<Self> {
        let (naming, index) = match regName {
            Some(name) => (Naming::Symbol(name.str()?.to_str()?.into()), 0),
            None => (Naming::Number, convert_index(regIdx)?),
        };
        Ok(Self(Register::new(parse_register_file(regType)?, naming, index, round_count(regNum)?)))
    }

    #[getter]
    fn regType(&self) -> &'static str {
        self.0.file
    }

    /// -1 for a symbolic register.
    #[getter]
    fn regIdx(&self) -> i64 {
        if self.0.get_symbol().is_some() { -1 } else { self.0.index.into() }
    }

    #[setter]
    fn set_regIdx(&mut self, index: i64) -> PyResult<()> {
        convert_index(index).map(|index| self.0.index = index)
    }

    #[getter]
    fn regNum(&self) -> u32 {
        self.0.count
    }

    #[setter]
    fn set_regNum(&mut self, count: f64) -> PyResult<()> {
        round_count(count).map(|count| self.0.count = count)
    }

    #[getter]
    fn regName(this: &Bound<Self>) -> Option<RegName> {
        this.borrow().0.get_symbol().map(|_| RegName(this.clone().unbind()))
    }

    fn setMinus(&mut self, isMinus: bool) {
        self.0.is_negated = isMinus;
    }

    fn setAbs(&mut self, isAbs: bool) {
        self.0.is_absolute = isAbs;
    }

    /// A negated copy.
    fn getMinus(&self) -> Self {
        Self(Register { is_negated: true, ..self.0.clone() })
    }

    /// The low 16 bits.
    fn lo(&self) -> Self {
        Self(Register { half: Some(Half::Low), ..self.0.clone() })
    }

    /// The high 16 bits.
    fn hi(&self) -> Self {
        Self(Register { half: Some(Half::High), ..self.0.clone() })
    }

    /// The two halves of a tuple.
    fn splitRegContainer(&self) -> PyResult<(Self, Self)> {
        let (middle, end) = (self.0.count.div_ceil(2), self.0.count);
        if middle == end {
            return Err(PyValueError::new_err(format!("{} is not a register tuple", self.0)));
        }
        Ok((Self(self.0.slice(0..middle)), Self(self.0.slice(middle..end))))
    }

    fn __len__(&self) -> usize {
        self.0.count as usize
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let count = self.0.count as isize;
        let range = if let Ok(slice) = key.cast::<PySlice>() {
            // Python would truncate an out-of-range slice, which hides a generator's bug.
            let stop = slice.getattr("stop")?.extract::<Option<isize>>()?;
            let indices = slice.indices(count)?;
            (indices.step == 1 && stop.is_none_or(|stop| stop <= count))
                .then_some(indices.start..indices.stop)
        } else {
            let index = key.extract::<isize>().map(|index| if index < 0 { index + count } else { index })?;
            (0..count).contains(&index).then(|| index..index + 1)
        };
        match range.filter(|range| !range.is_empty()) {
            Some(range) => wrap_register(key.py(), self.0.slice(range.start as u32..range.end as u32)),
            None => Err(PyIndexError::new_err(format!("index {key} is out of range for {}", self.0))),
        }
    }

    fn __neg__(&self) -> Self {
        Self(Register { is_negated: !self.0.is_negated, ..self.0.clone() })
    }

    fn __abs__(&self) -> Self {
        Self(Register { is_negated: false, is_absolute: true, ..self.0.clone() })
    }

    /// Whether the two overlap, as far as their names show.
    fn __and__(&self, other: PyRef<Self>) -> bool {
        self.0.overlaps(&other.0)
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = FxHasher::default();
        self.0.to_string().hash(&mut hasher);
        hasher.finish()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn __getnewargs__(&self) -> (&'static str, Option<()>, u32, u32) {
        (self.0.file, None, 0, self.0.count)
    }

    fn __getstate__(&self) -> PickleState {
        let Register { index, is_negated, is_absolute, half, .. } = self.0;
        let (kind, name) = match &self.0.naming {
            Naming::Number => (0, ""),
            Naming::Symbol(name) => (1, &**name),
            Naming::MacroParameter(name) => (2, &**name),
            Naming::Virtual(name) => (3, &**name),
            Naming::Off => (4, ""),
        };
        (kind, name.to_owned(), index, is_negated, is_absolute, half.map(|half| half == Half::High))
    }

    fn __setstate__(&mut self, state: PickleState) {
        let (kind, name, index, is_negated, is_absolute, is_high) = state;
        let naming = match kind {
            0 => Naming::Number,
            1 => Naming::Symbol(name.into()),
            2 => Naming::MacroParameter(name.into()),
            3 => Naming::Virtual(name.into()),
            _ => Naming::Off,
        };
        let half = is_high.map(|is_high| if is_high { Half::High } else { Half::Low });
        self.0 = Register { naming, index, is_negated, is_absolute, half, ..self.0 };
    }
}

#[pymethods]
#[expect(non_snake_case)]
impl RegName {
    /// Without its offsets.
    #[getter]
    fn name(&self, py: Python) -> String {
        self.0.borrow(py).0.split_offset().0.to_owned()
    }

    fn getTotalOffsets(&self, py: Python) -> i64 {
        self.0.borrow(py).0.split_offset().1
    }

    fn addOffset(&self, py: Python, offset: i32) {
        self.0.borrow_mut(py).0.advance_symbol(offset.into());
    }

    fn __eq__(&self, other: &Bound<Self>) -> bool {
        self.__str__(other.py()) == other.get().__str__(other.py())
    }

    fn __str__(&self, py: Python) -> String {
        self.0.borrow(py).0.get_symbol().unwrap_or_default().to_owned()
    }
}
