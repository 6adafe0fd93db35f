#!/bin/bash
# Builds two tiny candidates, OUT/release.yaml and OUT/asan.yaml, laid out as TheRock's are.
# They hold no ROCm: only what upstream's test_sanity.py and test_runner.py look for.
#
#     build.sh THEROCK OUT
set -euo pipefail
image=localhost/rocm-stand-in

program() { # PATH COMMAND
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/bash\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

pack() { # PREFIX ARCHIVE
    echo "$1" >artifact_manifest.txt
    find "$1" ! -type d | sort | tar --zstd -cf "$2" artifact_manifest.txt -T -
    sha256sum "$2" | cut -d ' ' -f 1 >"$2.sha256sum"
}

# shellcheck disable=SC2016 # the programs expand their own variables
archives() { # FOLDER [COMPILER FLAG...]
    local out=$1
    mkdir -p "$out"
    cd "$(mktemp -d)"

    program core/stage/bin/rocminfo 'printf "%s\n" "Name: gfx942" "Vendor Name: AMD" "Device Type: GPU"'
    program core/stage/bin/rocm_agent_enumerator 'echo gfx942'
    pack core/stage "$out/core-runtime_run_generic.tar.zst"

    program llvm/stage/bin/amdclang++ 'cp /bin/true "${@: -1}"'
    program llvm/stage/lib/llvm/bin/offload-arch 'echo gfx942'
    program llvm/stage/lib/llvm/bin/llvm-symbolizer 'while read -r; do printf "??\n??:0:0\n\n"; done'
    ln -s lib/llvm llvm/stage/llvm
    pack llvm/stage "$out/amd-llvm_run_generic.tar.zst"

    mkdir -p rand/stage/lib
    echo 'int rocrand_next(int *state) { return ++*state; }' |
        gcc "${@:2}" -shared -fPIC -x c - -o rand/stage/lib/librocrand.so
    pack rand/stage "$out/rand_lib_gfx942.tar.zst"

    mkdir -p tests/stage/bin/rocRAND
    g++ "${@:2}" /source/rand_test.cpp -lgtest -lgtest_main -o tests/stage/bin/test_rocrand
    cat >tests/stage/bin/rocRAND/CTestTestfile.cmake <<'CMAKE'
add_test(test_rocrand ../test_rocrand)
set_tests_properties(test_rocrand PROPERTIES LABELS "quick;standard;comprehensive;full")
CMAKE
    pack tests/stage "$out/rand_test_gfx942.tar.zst"
}

if [[ ${1-} == --in-container ]]; then
    archives /out/release
    archives /out/asan -fsanitize=address
    exit
fi

commit=$(git -C "${1:?usage: build.sh THEROCK OUT}" rev-parse HEAD)
mkdir -p "${2:?usage: build.sh THEROCK OUT}"
out=$(realpath "$2")
here=$(dirname "$(realpath "$0")")

docker build --quiet --network host --tag "$image" "$here" >/dev/null
docker run --rm --network none --user "$(id -u):$(id -g)" \
    --volume "$here:/source:ro" --volume "$out:/out" "$image" bash /source/build.sh --in-container
for variant in release asan; do
    cat >"$out/$variant.yaml" <<YAML
product: rocm
version: 0.0.1rc1
release_type: prerelease
build_variant: $variant
linux_amdgpu_families: gfx94x
ref: $commit
artifacts: ./$variant
YAML
done
echo "Wrote $2/release.yaml and $2/asan.yaml."
