import pytest

from tests.support.tarballs import file, only

ASAN = "-fsanitize=address"


def as_gpu_code(elf):
    return elf[:18] + (224).to_bytes(2, "little") + elf[20:]  # EM_AMDGPU


@pytest.mark.parametrize(("tag", "flag"), [("RUNPATH", "enable"), ("RPATH", "disable")])
def test_a_search_path_may_not_name_the_build_folder(release, library, tag, flag):
    flags = f"-Wl,--{flag}-new-dtags,-rpath,'$ORIGIN:${{ORIGIN}}/../lib'"
    release.add("a_lib_generic", file("stage/lib/liba.so", library(flags)))
    assert release.check() == []
    release.add("a_lib_generic", file("stage/lib/liba.so", library(f"{flags}:/tmp/out/lib")))
    only(release.check(), "build-path-in-rpath", "lib/liba.so", tag, "/tmp/out/lib")


@pytest.mark.parametrize("entry", ["/opt/rocm/lib", "lib", ""])
def test_an_install_folder_or_a_relative_search_path_warns(release, library, entry):
    release.add("a_lib_generic", file("stage/a.so", library(f"-Wl,-rpath,'$ORIGIN:{entry}'")))
    only(release.check(), "unportable-rpath", entry, severity="warning")


def test_the_plan_can_name_a_build_folder_that_looks_like_an_install_folder(release, library):
    release.add("a_lib_generic", file("stage/a.so", library("-Wl,-rpath,'$ORIGIN:/opt/rocm/lib'")))
    only(release.check(build_paths=["/opt/rocm"]), "build-path-in-rpath", "/opt/rocm/lib")


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("lib/pkgconfig/a.pc", "\ufeffprefix={}\r\n"),
        ("lib/cmake/a/a-targets.cmake", "set(A 1)\n" * 116_507 + 'set(B "{}/lib")\n'),
        ("lib/liba.la", "libdir='{}/lib'\n"),
        ("bin/tool", "#!{}/bin/python\n"),
        ("bin/a-config", "#!/usr/bin/env bash\nprefix={}\n"),
        ("share/modulefiles/a", "#%Module\nprepend-path PATH {}/bin\n"),
    ],
    ids=lambda value: value[:12],
)
def test_text_that_tools_read_may_not_name_the_build_folder(release, path, template):
    release.add("a_dev_generic", file(f"stage/{path}", template.format("/opt/rocm")))
    assert release.check() == []
    release.add("a_dev_generic", file(f"stage/{path}", template.format("/__w/TheRock/out")))
    only(release.check(), "build-path-in-text", path, "/__w/TheRock/out")


def test_text_that_only_people_read_may_name_it(release):
    release.add(
        "a_doc_generic",
        file("stage/share/doc/a/example.cmake", "set(A /__w/TheRock)"),
        file("stage/README.md", "cd /therock/src"),
        file("stage/bin/tool", '#!/usr/bin/env python3\n"""Run in /therock/src."""'),
    )
    assert release.check() == []


def test_a_cut_off_library_fails(release, library):
    release.add("a_lib_generic", file("stage/liba.so", library()[:-1]))
    only(release.check(), "malformed-elf", "liba.so", "cut off")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_listed_artifact_must_be_instrumented_throughout_unless_exempted(
    release, library, compiler
):
    def check(**settings):
        return release.check(sanitizer="address", instrumented=["blas"], **settings)

    good = file("stage/lib/libgood.so", library(ASAN, compiler))
    release.add("llvm_lib_generic", file("stage/lib/libLLVM.so", library()))
    release.add("blas_lib_generic", good)
    assert check() == []
    release.add("blas_lib_generic", good, file("stage/lib/libplain.so", library()))
    only(check(), "not-instrumented", "blas_lib_generic", "lib/libplain.so")
    rules = {"not-instrumented": {"exempt": [{"path": "*/libplain.so", "reason": "Fortran"}]}}
    assert only(check(rules=rules), "not-instrumented", severity="warning").exempted == "Fortran"


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitizer_flag_at_link_time_alone_is_not_enough(release, build, sanitizer):
    flag = f"-fsanitize={sanitizer}"
    release.add("a_run_generic", file("stage/tool", build(f"gcc {flag} a.c -o out")))
    assert release.check(sanitizer=sanitizer, instrumented=["a"]) == []
    linked = build(f"gcc -c a.c && gcc {flag} a.o -o out")
    release.add("a_run_generic", file("stage/tool", linked))
    only(release.check(sanitizer=sanitizer, instrumented=["a"]), "not-instrumented", flag)


@pytest.mark.parametrize("compiler", ["clang", "gcc -static-libasan"])
def test_a_program_with_a_static_runtime_counts_as_instrumented(release, build, compiler):
    release.add("a_run_generic", file("stage/tool", build(f"{compiler} {ASAN} a.c -o out")))
    assert release.check(sanitizer="address", instrumented=["a"]) == []


def test_only_host_programs_and_libraries_need_instrumenting(release, build, library):
    debug = build("gcc -g a.c -o tool && objcopy --only-keep-debug tool out")
    release.add(
        "a_lib_gfx942:xnack+",
        file("stage/lib/liba.so", library(ASAN)),
        file("stage/lib/kernel.hsaco", as_gpu_code(library())),
        file("stage/lib/crt.o", build("gcc -c a.c -o out")),
        file("stage/lib/libstatic.a", build("gcc -c a.c && ar rc out a.o")),
        file("stage/lib/symbols", debug),
    )
    release.add("a_dbg_generic", file("stage/.build-id/ab/cdef.debug", debug))
    assert release.check(sanitizer="address", instrumented=["a"]) == []


def test_with_no_list_one_instrumented_file_is_enough_and_none_is_not(release, library):
    release.add("base_doc_generic", file("stage/README"))
    assert release.check(sanitizer="address") == []
    release.add("llvm_lib_generic", file("stage/libLLVM.so", library()))
    only(release.check(sanitizer="address"), "no-sanitizer", "libLLVM.so", "asan")
    release.add("blas_lib_generic", file("stage/libblas.so", library(ASAN)))
    assert release.check(sanitizer="address") == []


def test_the_sanitizers_own_runtime_says_nothing_about_the_variant(release, build, library):
    runtime = build("cp $(clang -print-file-name=libclang_rt.asan-$(uname -m).so) out")
    release.add(
        "llvm_lib_generic",
        file("stage/lib/libclang_rt.asan-x86_64.so", runtime),
        file("stage/lib/libLLVM.so", library()),
    )
    assert release.check() == []
    only(release.check(sanitizer="address"), "no-sanitizer")


def test_a_list_that_matches_no_archive_fails(release, library):
    release.add("blas_lib_generic", file("stage/libblas.so", library(ASAN)))
    only(release.check(sanitizer="address", instrumented=["blsa"]), "missing-artifact", "blsa")


@pytest.mark.parametrize("sanitizer", ["address", "thread", "undefined"])
def test_a_release_build_may_not_hold_an_instrumented_file(release, library, sanitizer):
    release.add("a_lib_generic", file("stage/liba.so", library(f"-fsanitize={sanitizer}")))
    assert release.check(sanitizer=sanitizer) == []
    only(release.check(), "unexpected-sanitizer", "liba.so", sanitizer)
