"""The pre-flight script, with real mypy."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import relgate_worker
from tests.support.vllm import write_wheel

SCRIPT = Path(relgate_worker.__file__).parent / "payload/preflight.py"

FAULTY = {
    "name": ("def f():\n    return gone\n", ["f: undefined-name gone"]),
    "method": ("class A:\n    def f(self):\n        self.gone()\n", ["A.f: no-attribute gone"]),
    "function": ("from p import base\nbase.gone()\n", ["<module>: no-attribute gone"]),
    "imported": ("from p.base import gone\n", ["<module>: no-attribute gone"]),
    "parent": (
        "from p.base import Base\nclass A(Base):\n    def f(self):\n        super().gone()\n",
        ["A.f: no-attribute gone"],
    ),
    "installed_base": (
        "from engine import Pass\nclass A(Pass):\n    def f(a):\n        a.gone(a.run())\n",
        ["A.f: no-attribute gone"],
    ),
    "switched_off": ("# mypy: ignore-errors\ndef f():\n    gone()\n", ["f: undefined-name gone"]),
    "ignored": ("\ufeff# type: ignore\r\ndef f():\r\n    gone()\r\n", ["f: undefined-name gone"]),
    "set_later": (
        "class A:\n    def __init__(self):\n        self.a = None\n"
        "    def f(self):\n        if self.a is not None:\n            self.gone()\n",
        ["A.f: no-attribute gone"],
    ),
    "twice": (
        "def f():\n    gone()\n    gone()\n",
        ["f: undefined-name gone", "f: undefined-name gone (2)"],
    ),
    "unparsable": ("def f(:\n", ["syntax-error"]),
}
CLEAN = {
    "base": "class Base:\n    pass\n",
    "absent_base": "import torch_npu\nclass A(torch_npu.B):\n    def f(self):\n        self.g()\n",
    "compiled": "from p import _C\n_C.kernel()\n",
    "patched": "from p.base import Base\nBase.extra = print\nBase().extra()\n",
    "npu": "import engine\nengine.npu.synchronize()\n",
    "badly_typed": "def f() -> int:\n    return 'text'\n",
    "excused": "def f():\n    made_at_run_time()  # type: ignore[name-defined]\n",
    "never_run": "raise SystemExit(7)\n",
}


def preflight(folder):
    command = [sys.executable, SCRIPT, folder / "wheels", folder / "names.xml"]
    return subprocess.run(command, capture_output=True, text=True, env={"PYTHONPATH": str(folder)})


@pytest.fixture
def analysed(tmp_path):
    (tmp_path / "engine").mkdir()
    (tmp_path / "engine/py.typed").touch()
    (tmp_path / "engine/__init__.py").write_text("class Pass:\n    def run(self): ...\n")
    modules = CLEAN | {name: text for name, (text, _) in FAULTY.items()}
    files = {f"p/{name}.py": text for name, text in modules.items()}
    write_wheel(tmp_path / "wheels", files | {"p/__init__.py": "", "p/_C.abi3.so": ""})
    return preflight(tmp_path), list(ElementTree.parse(tmp_path / "names.xml").getroot())


def test_each_fault_is_a_failed_case_named_without_its_line_and_sound_code_passes(analysed):
    done, cases = analysed
    failed = [(case.get("classname"), case.get("name")) for case in cases if len(case)]
    expected = [(f"p.{module}", name) for module, (_, names) in FAULTY.items() for name in names]
    assert sorted(failed) == sorted(expected)
    assert done.returncode == 1
    assert 'p/switched_off.py:3: Name "gone" is not defined' in done.stdout

    passed = {case.get("classname") for case in cases if not len(case)}
    assert passed == {f"p.{module}" for module in (*CLEAN, "__init__")}


def test_no_wheel_or_a_broken_one_exits_with_a_code_that_known_findings_do_not_excuse(tmp_path):
    (tmp_path / "wheels").mkdir()
    done = preflight(tmp_path)
    assert (done.returncode, "there is no wheel" in done.stderr) == (2, True)
    (tmp_path / "wheels/cut-1.0-py3-none-any.whl").write_bytes(b"PK")
    done = preflight(tmp_path)
    assert (done.returncode, "cut-1.0-py3-none-any.whl is not a wheel" in done.stderr) == (2, True)
