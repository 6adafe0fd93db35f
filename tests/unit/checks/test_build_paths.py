import pytest

from relgate_worker.checks.build_paths import BuildPaths

PATHS = BuildPaths(["/scratch/ci/", "D:\\ci"], ["math-libs/BLAS/rocBLAS/stage/"])


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("prefix=/__w/TheRock/TheRock/build/x", "/__w/TheRock/TheRock/build/x"),
        ("Cflags: -I/therock/src/include -DX", "/therock/src/include"),
        ('set(A "/usr/lib;/scratch/ci/lib/a.so")', "/scratch/ci/lib/a.so"),
        ("libdir='/tmp/x/build/lib'", "/tmp/x/build/lib"),
        ("Libs: -Wl,-rpath,/home/ci/out", "/home/ci/out"),
        ("$<LINK_ONLY:/build/lib/a.so>", "/build/lib/a.so"),
        ("url = file:///builds/rocm", "/builds/rocm"),
        ("a=/x/math-libs/BLAS/rocBLAS/dist/lib", "/x/math-libs/BLAS/rocBLAS/dist/lib"),
        ('set(A "B:/build/lib")', "B:/build/lib"),
        ('set(A "D:\\\\ci\\\\lib")', "D:/ci/lib"),
        ("# fine\r\nprefix=/scratch/ci\r\n", "/scratch/ci"),
    ],
)
def test_finds_a_build_path(text, path):
    assert PATHS.first_in(text, certain_only=False) == path


@pytest.mark.parametrize(
    "text",
    [
        "prefix=${pcfiledir}/../..",
        'set(A "${CMAKE_BINARY_DIR}/build/x" "$ENV{HOME}/home/x" @TOP@/build/x)',
        'A="$TOP"/build/x B=$TOP/build/x C=$(top)/builds/x',
        "prefix=/opt/rocm libdir=/usr/lib/node/build/x",
        "URL: https://example.org/builds/1 https://example.org/home/x",
        "# Build directory: /__w/TheRock/TheRock/build",
        "#[=======[.rst:\nFor example /home/user/build\n#]=======]",
        'set_tests_properties(a PROPERTIES _BACKTRACE_TRIPLES "/__w/x/CMakeLists.txt;3")',
        'set(command devenv "/build" "Debug")',
        "a=/scratch/cider b=/__work c=/buildings",
    ],
)
def test_passes_what_no_tool_takes_for_a_build_path(text):
    assert PATHS.first_in(text, certain_only=False) is None


def test_a_script_may_mention_a_home_folder_but_not_a_known_build_root():
    assert PATHS.first_in("echo try /home/you/build", certain_only=True) is None
    assert PATHS.first_in("ROOT=/therock/output/x", certain_only=True) == "/therock/output/x"
