"""The shipped examples, run as their docstrings say."""

import subprocess
import sys
from pathlib import Path

import wavesmith

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result


def test_the_gemm_comes_out_scheduled_and_proved() -> None:
    result = run("wmma_gemm.py")
    assert result.stderr == "Proof(equivalent=True, proved=1, diagnostics=())\n"
    assert wavesmith.check(result.stdout) == []
    before_first_product = result.stdout.partition("v_wmma")[0]
    assert before_first_product.count("global_load_b128") > 4


def test_joblib_and_dask_give_the_same_sweep() -> None:
    table = run("sweep.py", "joblib").stdout
    assert len(table.splitlines()) == 4
    assert run("sweep.py", "dask").stdout == table
