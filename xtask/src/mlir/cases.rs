//! Every rank with every kind of shape, and around them every element type, width and attribute in turn.

pub(super) struct Case {
    pub(super) name: String,
    signature: String,
    pub(super) accesses: Vec<String>,
    /// Each field of the lowered arguments, with its size in bytes.
    pub(super) arguments: Vec<(u64, usize)>,
}

const SIZES: [u64; 4] = [3, 5, 7, 24];
const STRIDES: [u64; 4] = [9000, 1100, 130, 2];
/// With strides, the last gives more than the 4 GiB that most descriptors can hold.
const DYNAMIC_SCALES: [u64; 3] = [1, 11, 70_001];
const MOVED: [(&str, &str); 11] = [
    ("f32", "f32"),
    ("i8", "i8"),
    ("f16", "f16"),
    ("f32", "vector<4xf32>"),
    ("i32", "i32"),
    ("i64", "i64"),
    ("bf16", "vector<8xbf16>"),
    ("i8", "vector<2xi8>"),
    ("i32", "vector<3xi32>"),
    ("f16", "vector<2xf16>"),
    ("f64", "vector<2xf64>"),
];
const ATTRIBUTES: [&str; 7] = [
    "",
    "{boundsCheck = false}",
    "{boundsCheck = true, indexOffset = 3 : i32}",
    "{indexOffset = 5000 : i32}",
    "{boundsCheck = false, indexOffset = -2 : i32}",
    "{boundsCheck = true}",
    "{indexOffset = 9000000 : i32}",
];

pub(super) fn all() -> Vec<Case> {
    let shapes = (0..=4).flat_map(|rank| (0..12).map(move |kind| (rank, kind & 1 != 0, kind & 2 != 0)));
    shapes
        .enumerate()
        .map(|(number, (rank, is_dynamic, is_strided))| Case::new(number, rank, is_dynamic, is_strided))
        .collect()
}

pub(super) fn file(cases: &[Case], is_kernel: bool) -> String {
    let functions: String = cases.iter().map(|case| case.function(is_kernel)).collect();
    if is_kernel { format!("gpu.module @cases {{\n{functions}}}\n") } else { functions }
}

impl Case {
    fn new(number: usize, rank: usize, is_dynamic: bool, is_strided: bool) -> Case {
        let (element, moved) = MOVED[number % MOVED.len()];
        let scale = if is_dynamic { DYNAMIC_SCALES[number % 3] } else { 1 };
        let sizes: Vec<u64> =
            SIZES[4 - rank..].iter().zip([scale, 1, 1, 1]).map(|(size, scale)| size * scale).collect();
        let stride = |dimension: usize| {
            if is_strided {
                STRIDES[4 - rank + dimension] * scale.min(11)
            } else {
                sizes[dimension + 1..].iter().product()
            }
        };
        let (strides, offset): (Vec<u64>, _) =
            ((0..rank).map(stride).collect(), if is_strided { 48 } else { 0 });
        let shown = |value: &u64| if is_dynamic { "?".to_owned() } else { value.to_string() };
        let shape: String = sizes.iter().map(|size| shown(size) + "x").collect();
        let layout = format!(
            ", strided<[{}], offset: {}>",
            Vec::from_iter(strides.iter().map(shown)).join(", "),
            shown(&offset)
        );
        let space = if number % 5 == 4 { ", 1" } else { "" };
        let memref = format!("memref<{shape}{element}{}{space}>", if is_strided { &layout } else { "" });

        let indices = Vec::from_iter((0..rank).map(|dimension| format!("%i{dimension}")));
        let place = |name: &str, scalar: &str| format!("{name}[{}]{scalar}", indices.join(", "));
        let (types, attributes) = (format!("{memref}{}", ", i32".repeat(rank)), |turn: usize| {
            ATTRIBUTES[(number + turn) % ATTRIBUTES.len()]
        });
        let (from, to) = (place("%from", " sgprOffset %skip"), place("%to", ""));
        let mut accesses = vec![
            format!("%v = amdgpu.raw_buffer_load {} {from} : {types} -> {moved}", attributes(0)),
            format!("amdgpu.raw_buffer_store {} %v -> {to} : {moved} -> {types}", attributes(1)),
        ];
        // MLIR 22 cannot parse an atomic that has no index.
        let atomics: &[&str] = match moved {
            "f32" | "vector<2xf16>" if rank > 0 => &["fadd"],
            "i32" if rank > 0 => &["smax", "umin"],
            _ => &[],
        };
        accesses.extend(atomics.iter().map(|name| {
            format!("amdgpu.raw_buffer_atomic_{name} {} %v -> {from} : {moved} -> {types}", attributes(2))
        }));

        let descriptor = |base: u64| {
            [0xdead, base, offset]
                .into_iter()
                .chain(sizes.clone())
                .chain(strides.clone())
                .map(|field| (field, 8))
        };
        let arguments = [(1, 2)]
            .into_iter()
            .chain(descriptor(0x7f12_ffff_ffe0))
            .chain([(6, 4)])
            .chain(descriptor(0x1234_5678_9a00));
        let indexed: String = indices.iter().map(|index| format!(", {index}: i32")).collect();
        Case {
            name: format!("case{number}"),
            signature: format!("%unused: i16, %from: {memref}, %skip: i32, %to: {memref}{indexed}"),
            accesses,
            arguments: arguments
                .chain([2, 4, 1, 13].map(|index| (index, 4)).into_iter().take(rank))
                .collect(),
        }
    }

    pub(super) fn function(&self, is_kernel: bool) -> String {
        let (dialect, kind) = if is_kernel { ("gpu", " kernel") } else { ("func", "") };
        let body = self.accesses.join("\n  ");
        format!(
            "{dialect}.func @{}({}){kind} {{\n  {body}\n  {dialect}.return\n}}\n",
            self.name, self.signature
        )
    }
}
