//! Offload bundles, as Clang's own bundler writes and reads them.

use std::fs;

use crate::command::{KERNEL, create_directory_with, put, run, shell};

const BUNDLER: &str = "clang-offload-bundler-22 --type=o";
const GFX942: &str = "hipv4-amdgcn-amd-amdhsa--gfx942:xnack-";
const GFX1250: &str = "hipv4-amdgcn-amd-amdhsa--gfx1250";

#[test]
#[ignore = "needs clang-offload-bundler-22"]
fn clang_and_wavesmith_read_each_others_bundles() {
    let directory = create_directory_with(&[("new.s", KERNEL), ("old.s", "s_endpgm")]);
    let pack = format!(
        "{BUNDLER} --targets=host-x86_64-unknown-linux-gnu,{GFX942},{GFX1250} \
         --input=/dev/null --input=old.co --input=new.co"
    );
    let script = format!(
        "wavesmith asm new.s -o new.co; wavesmith asm old.s --arch gfx942 -o old.co
        {pack} --output=plain.co
        COMPRESSED_BUNDLE_FORMAT_VERSION=2 {pack} --compress --output=zstd2.co
        COMPRESSED_BUNDLE_FORMAT_VERSION=3 {pack} --compress --output=zstd3.co"
    );
    assert_eq!(shell(&directory, &script), (0, String::new()));

    // A bundler that has zstd writes no zlib, but does read it.
    let [plain, zstd] = ["plain.co", "zstd2.co"].map(|name| fs::read(directory.path().join(name)).unwrap());
    assert_eq!(zstd[..8], *b"CCOB\x02\0\x01\0");
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(&plain, 6);
    let size = (24 + packed.len() as u32).to_le_bytes();
    put(&directory, "zlib.co", [b"CCOB\x02\0\0\0", &size[..], &zstd[12..24], &packed].concat());
    let unpack =
        format!("{BUNDLER} --unbundle --targets={GFX1250} --input=zlib.co --output=out; cmp out new.co");
    assert_eq!(shell(&directory, &unpack), (0, String::new()));

    for bundle in ["plain.co", "zstd2.co", "zstd3.co", "zlib.co"] {
        assert_eq!(
            run(&directory, &format!("disasm {bundle} --arch gfx1250")),
            run(&directory, "disasm new.co")
        );
        assert_eq!(
            run(&directory, &format!("disasm {bundle} --arch gfx942")),
            run(&directory, "disasm old.co")
        );
        let (status, messages) = run(&directory, &format!("check {bundle}"));
        assert!(status == 1 && messages.starts_with(&format!("{bundle}(gfx1250):k:")), "{messages}");

        let script = format!(
            "wavesmith opt -q {bundle} --arch gfx1250 -o fast.co; wavesmith opt -q new.co -o expected.co
            {BUNDLER} --unbundle --targets={GFX1250},{GFX942} --input=fast.co --output=new --output=old --verbose
            cmp new expected.co; cmp old old.co"
        );
        let (status, output) = shell(&directory, &script);
        assert!(status == 0 && output.contains("Hashes match: Yes") == (bundle != "plain.co"), "{output}");
    }
    let script = format!(
        "wavesmith disasm plain.co -o text.s
        clang-offload-bundler-22 --type=s --unbundle --targets={GFX1250} --input=text.s --output=new.s
        wavesmith asm new.s -o copy.co; cmp new.co copy.co"
    );
    assert_eq!(shell(&directory, &script), (0, String::new()));
}
