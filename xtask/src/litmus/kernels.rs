//! The litmus kernels, as LLVM IR: plain accesses of some data on both sides of one operation on a flag.

const SCOPES: [&str; 6] = ["singlethread", "wavefront", "workgroup", "cluster", "agent", ""];
/// Names and numbers of LLVM's address spaces.
const FLAG_SPACES: [(&str, u8); 4] = [("flat", 0), ("global", 1), ("lds", 3), ("private", 5)];
const DATA_SPACES: [(&str, u8); 2] = [("global", 1), ("lds", 3)];
const READ_MODIFY_WRITE_ORDERINGS: &[&str] = &["monotonic", "acquire", "release", "acq_rel", "seq_cst"];

/// Each operation defines `%seen`. `FLAG`, `SCOPE` and `ORDERING` are placeholders.
const ATOMIC_OPERATIONS: [(&str, &[&str], &str); 5] = [
    ("load", &["monotonic", "acquire", "seq_cst"], "%seen = load atomic i32, FLAG SCOPE ORDERING, align 4"),
    (
        "store",
        &["monotonic", "release", "seq_cst"],
        "store atomic i32 %lane, FLAG SCOPE ORDERING, align 4\n%seen = add i32 %lane, 1",
    ),
    ("exchange", READ_MODIFY_WRITE_ORDERINGS, "%seen = atomicrmw xchg FLAG, i32 %lane SCOPE ORDERING"),
    (
        "compare",
        READ_MODIFY_WRITE_ORDERINGS,
        "%pair = cmpxchg FLAG, i32 0, i32 %lane SCOPE ORDERING monotonic\n%seen = extractvalue {i32, i1} %pair, 0",
    ),
    (
        "fence",
        &["acquire", "release", "acq_rel", "seq_cst"],
        "%seen = load atomic i32, FLAG SCOPE monotonic, align 4\nfence SCOPE ORDERING\n\
         store atomic i32 %lane, FLAG SCOPE monotonic, align 4",
    ),
];
const VOLATILE_OPERATIONS: [(&str, &str); 2] = [
    (
        "volatile_load",
        "%first = load volatile i32, FLAG\n%second = load volatile i32, FLAG\n%seen = sub i32 %first, %second",
    ),
    ("volatile_store", "store volatile i32 %lane, FLAG\n%seen = load volatile i32, FLAG"),
];

pub(super) fn generate_module() -> String {
    let mut operations =
        Vec::from_iter(VOLATILE_OPERATIONS.map(|(name, text)| (name.to_owned(), text.to_owned())));
    let scopes = SCOPES
        .iter()
        .flat_map(|scope| [scope.to_string(), format!("{scope}-one-as").trim_start_matches('-').to_owned()]);
    for scope in scopes {
        for (name, orderings, text) in ATOMIC_OPERATIONS {
            operations.extend(orderings.iter().map(|ordering| {
                let text =
                    text.replace("SCOPE", &format!("syncscope(\"{scope}\")")).replace("ORDERING", ordering);
                (format!("{name}_{ordering}_{}", scope.replace('-', "_")), text)
            }));
        }
    }
    let mut module = String::new();
    for (name, operation) in &operations {
        for (flag_name, flag_space) in FLAG_SPACES {
            for (data_name, data_space) in DATA_SPACES {
                module += &generate_kernel(
                    &format!("{name}_{flag_name}_{data_name}"),
                    operation,
                    flag_space,
                    data_space,
                );
            }
        }
    }
    module
}

/// A register also needs each wait, and the later load heads the longest chain, so a scheduler gains by hoisting it.
/// The last store makes LDS something that another wave of the kernel writes.
fn generate_kernel(name: &str, operation: &str, flag_space: u8, data_space: u8) -> String {
    let (flag, data) = (format!("ptr addrspace({flag_space})"), format!("ptr addrspace({data_space})"));
    let operation = operation.replace("FLAG", &format!("{flag} %flag"));
    let volatile = if name.starts_with("volatile") { "volatile" } else { "" };
    format!(
        "define amdgpu_kernel void @{name}({flag} %flags, {data} %buffer, ptr addrspace(3) %result) {{
%lane = call i32 @llvm.amdgcn.workitem.id.x()
%flag = getelementptr i32, {flag} %flags, i32 %lane
%old = getelementptr i32, {data} %buffer, i32 %lane
%released = getelementptr i8, {data} %old, i32 1024
%acquired = getelementptr i8, {data} %old, i32 2048
%before = load {volatile} i32, {data} %old
%square = mul i32 %lane, %lane
%cube = mul i32 %square, %lane
store {volatile} i32 %cube, {data} %released
{operation}
%mixed = xor i32 %seen, %before
call void asm sideeffect \"\", \"v\"(i32 %mixed)
%after = load {volatile} i32, {data} %acquired
%power2 = mul i32 %after, %after
%power4 = mul i32 %power2, %power2
%power8 = mul i32 %power4, %power4
%sum = add i32 %power8, %mixed
store i32 %sum, ptr addrspace(3) %result
ret void
}}
"
    )
}
