//! Limits on `.stir` input.

use wavesmith_asm::ReadOptions;
use wavesmith_stinkytofu::stir;

#[test]
fn stir_has_limits_too() {
    for (source, error) in [
        ("\n".repeat(4_000_001), "4000001:1: the file has more than 4000000 lines"),
        ("st.module @m {\n".repeat(65) + &"}\n".repeat(64), "65:1: modules nest more than 64 deep"),
        (".amdgcn_target ".repeat(100_000), "1:1500001: expected `=`, as in `v0 = \"st.v_mov_b32\"(v1)`"),
    ] {
        let errors = stir::read("k.stir", source.into(), &ReadOptions::default()).map(drop).unwrap_err();
        let [found] = &errors[..] else { panic!("expected one error, found {errors:?}") };
        let span = found.location.span().unwrap();
        assert_eq!(format!("{}:{}: {}", span.line, span.column, found.message), error);
    }
}
