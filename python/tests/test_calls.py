"""The plain calls, beside the command line."""

import json
import pickle
import subprocess
import sys
import threading
from dataclasses import asdict
from pathlib import Path

import pytest

import wavesmith

GEMM = Path(__file__).parents[2] / "examples" / "gemm.s"
RACY = "ds_load_b32 v1, v0\nv_add_f32 v2, v1, v1\n"


def command(*arguments: object) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [sys.executable, "-m", "wavesmith", *map(str, arguments)], capture_output=True, check=False
    )


@pytest.mark.parametrize("level", range(4))
def test_optimize_returns_what_the_command_prints(level: int) -> None:
    assert (
        wavesmith.optimize(GEMM.read_text(), level=level)
        == command("opt", GEMM, f"-O{level}").stdout.decode()
    )


def test_the_command_gives_its_exit_status() -> None:
    runs = [command("--version"), command("check", GEMM), command("opt")]
    assert [run.returncode for run in runs] == [0, 1, 2]


def test_a_finding_names_its_place_and_its_cause() -> None:
    (finding,) = wavesmith.check(RACY, "gfx1250", name="racy.s")
    assert (finding.file, finding.line, finding.severity, finding.register) == ("racy.s", 2, "error", "v1")
    assert finding.fixable
    assert finding.related[0].line == 1
    assert str(finding).startswith("racy.s:2:1: error: ")
    assert pickle.loads(pickle.dumps(finding)) == finding
    assert wavesmith.check(wavesmith.optimize(RACY, "gfx1250"), "gfx1250") == []


def test_verify_accepts_our_output_and_shows_a_difference() -> None:
    text = wavesmith.optimize(GEMM)
    assert wavesmith.verify(GEMM, text) == wavesmith.Proof(True, 1, ())
    proof = wavesmith.verify(RACY, RACY.replace("v_add", "v_mul"), "gfx1201")
    assert not proof
    assert proof.diagnostics
    assert pickle.loads(pickle.dumps(proof)) == proof


@pytest.mark.parametrize(("name", "relocatable"), [("gemm.hsaco", False), ("gemm.o", True)])
def test_code_objects_match_the_commands(tmp_path: Path, name: str, relocatable: bool) -> None:
    code = wavesmith.assemble(GEMM, relocatable=relocatable)
    command("asm", GEMM, "-o", tmp_path / name)
    assert code == (tmp_path / name).read_bytes()
    assert wavesmith.disassemble(code) == command("disasm", tmp_path / name).stdout.decode()
    assert all(finding.address is not None for finding in wavesmith.check(code))
    with pytest.raises(wavesmith.Error):
        wavesmith.disassemble(code[:100])


def test_a_report_holds_all_that_the_command_gives() -> None:
    report = wavesmith.report(GEMM)
    (function,) = report.functions
    assert function.loops[0].modelled_cycles >= function.loops[0].floor > 0
    assert str(report) == command("report", GEMM).stdout.decode()
    as_json = json.loads(json.dumps(asdict(function)))
    assert [as_json] == json.loads(command("report", GEMM, "--format=json").stdout)["functions"]
    assert pickle.loads(pickle.dumps(report)) == report
    assert "<html" in (wavesmith.report(GEMM, html=True).html or "")


def test_a_limit_on_registers_is_met() -> None:
    (function,) = wavesmith.report(wavesmith.optimize(GEMM, max_vgprs=72)).functions
    assert function.vgprs in range(73)


def test_an_error_carries_every_diagnostic() -> None:
    with pytest.raises(wavesmith.Error) as raised:
        wavesmith.optimize("v_mov_b23 v0, 0\ns_nop 0\nv_mov_b32 s0, 0\n", "gfx950")
    error = pickle.loads(pickle.dumps(raised.value))
    assert [(diagnostic.line, diagnostic.column) for diagnostic in error.diagnostics] == [(1, 1), (3, 11)]
    assert "v_mov_b32" in str(error.diagnostics[0])
    assert str(error) == str(raised.value)


def test_reading_options(tmp_path: Path) -> None:
    (tmp_path / "body.inc").write_text("v_cmp_eq_u32 vcc, v[first], v0\n")
    options: wavesmith.InputOptions = {
        "include": [tmp_path],
        "defsym": {"first": 7},
        "mattr": "+wavefrontsize64",
    }
    assert "vcc, v7, v0" in wavesmith.optimize('.include "body.inc"\n', "gfx1201", canonical=True, **options)


def test_any_bytes_in_comments_survive() -> None:
    text = wavesmith.optimize(b"s_endpgm ; caf\xe9\n", "gfx942")
    assert wavesmith.optimize(text, "gfx942").encode(errors="surrogateescape") == b"s_endpgm ; caf\xe9\n"


def test_wrong_arguments(tmp_path: Path) -> None:
    with pytest.raises(wavesmith.Error, match="gfx900"):
        wavesmith.check(RACY, "gfx900")
    with pytest.raises(wavesmith.Error, match="no function is named"):
        wavesmith.check(GEMM, only="gem")
    with pytest.raises(wavesmith.Error, match="no pass is named"):
        wavesmith.optimize(GEMM, passes=["polish"])
    with pytest.raises(ValueError, match="level"):
        wavesmith.optimize(GEMM, level=4)
    with pytest.raises(FileNotFoundError):
        wavesmith.optimize(tmp_path / "missing.s")
    with pytest.raises(TypeError):
        wavesmith.optimize(None)  # type: ignore[arg-type]


def test_other_threads_run_during_a_call() -> None:
    """With no forced switches, this thread can go on only once the call gives the GIL up, or has ended."""
    text, results = "v_add_f32 v0, v0, v1\n" * 100_000, []
    optimize = wavesmith.optimize
    worker = threading.Thread(target=lambda: results.append(optimize(text, "gfx942")))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        assert not results
    finally:
        sys.setswitchinterval(interval)
        worker.join()
    assert results == [text]
