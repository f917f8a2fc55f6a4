"""The calls read every member of an offload bundle."""

from pathlib import Path

import pytest

import wavesmith

FATBIN = Path(__file__).parents[2] / "crates/wavesmith/tests/fixtures/bundles/two_bundles_compressed.fatbin"


def create_text_bundle(*targets: str) -> str:
    marker = "# __CLANG_OFFLOAD_BUNDLE____{}__ hip-amdgcn-amd-amdhsa--{}\n"
    return "".join(
        marker.format("START", name) + "s_endpgm\n" + marker.format("END", name) for name in targets
    )


def test_every_bundle_of_a_file_is_read() -> None:
    (finding,) = wavesmith.check(FATBIN)
    assert (finding.member, finding.function, finding.rule) == ("gfx942#2", "racy", "missing-wait")
    assert [function.name for function in wavesmith.report(FATBIN).functions] == ["clean", "racy"]
    optimized = wavesmith.assemble(wavesmith.optimize(FATBIN))
    assert wavesmith.check(optimized) == []
    assert wavesmith.verify(FATBIN, optimized).proved == 2


def test_an_unsupported_member_is_reported() -> None:
    text = create_text_bundle("gfx90a", "gfx942")
    assert [finding.rule for finding in wavesmith.check(text)] == ["not-checked"]
    with pytest.warns(wavesmith.InputWarning, match="unsupported target: .*gfx90a") as records:
        assert wavesmith.optimize(text) == text
    assert records[0].filename == __file__


def test_a_report_is_for_one_architecture() -> None:
    text = create_text_bundle("gfx942", "gfx950")
    assert wavesmith.report(text, "gfx950").arch == "gfx950"
    with pytest.raises(wavesmith.Error, match="members for gfx942 and gfx950"):
        wavesmith.report(text)
