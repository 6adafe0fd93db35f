import subprocess
from functools import cache

import pytest

from tests.support.tarballs import Release

SOURCE = "int first(int *p) { return *p + 1; }\nint main(int n, char **v) { return first(&n); }\n"


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "artifacts")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """The bytes of `out` after a shell command that can compile a.c."""
    folder = tmp_path_factory.mktemp("build")
    (folder / "a.c").write_text(SOURCE)

    @cache
    def run(command):
        subprocess.run(f"rm -f out && {command}", shell=True, cwd=folder, check=True)
        return (folder / "out").read_bytes()

    return run


@pytest.fixture(scope="session")
def library(build):
    return lambda flags="", compiler="gcc": build(f"{compiler} -shared -fPIC {flags} a.c -o out")
