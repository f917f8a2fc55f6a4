"""The package within its process: small stacks, signals, and the name of the installed command."""

import subprocess
import sys
from pathlib import Path

import pytest

GEMM = Path(__file__).parents[2] / "examples" / "gemm.s"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and symbolic links")

SMALL_STACK_SCRIPT = """
import pathlib, sys, threading
import wavesmith
from wavesmith import rocisa
from wavesmith.rocisa.buffer import Buffer
from wavesmith.rocisa.code import Module
from wavesmith.rocisa.container import sgpr, vgpr
from wavesmith.rocisa.instruction import VMovB32

innermost = module = Module()
innermost.add(VMovB32(vgpr(1), 1))
innermost.add(Buffer(sgpr(2, 2), "f32", shape=(64,)).store(vgpr(1), vgpr(0)))
for _ in range(490):
    outer = Module()
    outer.add(module)
    module = outer

def run():
    path = pathlib.Path(sys.argv[1])
    print(bool(wavesmith.verify(path, wavesmith.assemble(wavesmith.optimize(path, level=3)))))
    print(wavesmith.check("s_mov_b32 s0, " + "(" * 250 + "1" + ")" * 250, "gfx942"))
    kernel = rocisa.toStinkyTofuModule(module, (9, 4, 2))
    kernel.runOptimizationPipeline()
    print("buffer_store_dword" in kernel.emitAssembly())

threading.stack_size(128 << 10)
thread = threading.Thread(target=run)
thread.start()
thread.join()
"""

INTERRUPT_SCRIPT = """
import os, pathlib, signal, threading
import wavesmith

def is_call_running():
    names = pathlib.Path("/proc/self/task").glob("*/comm")
    return any(name.read_text().strip() == "wavesmith" for name in names)

def interrupt():
    while not is_call_running():
        pass
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
try:
    wavesmith.optimize(".rept 1000000\\nv_add_f32 v0, v0, v1\\n.endr\\n", "gfx942", 3)
except KeyboardInterrupt:
    print("interrupted, and still running:", is_call_running())
"""


def run_python(script: str, *arguments: object) -> tuple[int, str]:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600)
    return result.returncode, result.stdout + result.stderr


def test_calls_work_on_a_thread_with_a_small_stack() -> None:
    assert run_python(SMALL_STACK_SCRIPT, GEMM) == (0, "True\n[]\nTrue\n")


@pytest.mark.skipif(sys.platform != "linux", reason="lists threads in /proc")
def test_an_interrupt_is_raised_while_the_call_is_still_running() -> None:
    assert run_python(INTERRUPT_SCRIPT) == (0, "interrupted, and still running: True\n")


def test_a_link_to_the_installed_command_selects_stinkytofu_opt(tmp_path: Path) -> None:
    link = tmp_path / "stinkytofu-opt"
    link.symlink_to(Path(sys.executable).with_name("wavesmith"))
    result = subprocess.run([link, "--version"], capture_output=True, text=True, check=True)
    assert result.stdout.startswith("stinkytofu-opt (wavesmith ")
