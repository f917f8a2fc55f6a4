"""A wrong argument raises an error that names its parameter."""

from typing import Any

import pytest

import wavesmith


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"level": "2"}, TypeError, "level must be an integer, not str"),
        ({"level": 2.0}, TypeError, "level must be an integer, not float"),
        ({"arch": 942}, TypeError, "arch must be a string, not int"),
        ({"relax_waits": "no"}, TypeError, "relax_waits must be True or False, not str"),
        ({"passes": "schedule"}, TypeError, "passes must be a sequence of strings, not str"),
        ({"max_vgprs": "64"}, TypeError, "max_vgprs must be an integer, not str"),
        ({"max_sgprs": -1}, ValueError, "max_sgprs must be from 0 to 65535, not -1"),
        ({"threads": 0}, ValueError, "threads must be from 1 to 65535, not 0"),
        ({"name": 1}, TypeError, "name must be a string or a path, not int"),
        ({"mattr": [1]}, TypeError, "each item of mattr must be a string, not int"),
        ({"include": "lib"}, TypeError, "include must be a sequence of paths, not str"),
        ({"defsym": ["N=1"]}, TypeError, "defsym must be a mapping from names to integers, not list"),
        ({"defsym": {"N": "1"}}, TypeError, "defsym['N'] must be an integer, not str"),
        ({"only": ["k"]}, TypeError, "only must be a string, not list"),
        ({"levle": 1}, TypeError, "unexpected keyword argument 'levle'"),
    ],
)
def test_optimize_names_the_parameter(keywords: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error) as raised:
        wavesmith.optimize("s_endpgm\n", **{"arch": "gfx942", **keywords})
    assert str(raised.value) == message


def test_the_other_calls_name_their_flags() -> None:
    wrong: Any = "yes"
    with pytest.raises(TypeError, match=r"^relax_waits must be True or False"):
        wavesmith.verify("", "", "gfx942", relax_waits=wrong)
    with pytest.raises(TypeError, match=r"^relocatable must be True or False"):
        wavesmith.assemble("", "gfx942", relocatable=wrong)
    with pytest.raises(TypeError, match=r"^html must be True or False"):
        wavesmith.report("", "gfx942", html=wrong)
