"""The manual's Python examples run."""

import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


def blocks(language: str) -> list[str]:
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_manual_shows_what_its_examples_print(capsys: pytest.CaptureFixture[str]) -> None:
    exec("".join(block for block in blocks("python") if "triton" not in block), {})
    printed = " ".join(capsys.readouterr().out.split())
    assert all(" ".join(block.split()) in printed for block in blocks("asm"))
