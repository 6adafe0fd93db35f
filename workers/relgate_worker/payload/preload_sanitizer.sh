#!/bin/bash
# Adds to the commands' environment an LD_PRELOAD of the sanitizer's shared runtime.
#
#     preload_sanitizer.sh asan|tsan|ubsan ENV_FILE TREE
tool=$1 env_file=$2 tree=$3
PATH=$PATH:/sbin:/usr/sbin

# A wheel or package job has already named the runtime that its installed files link.
runtime='' preloaded=${LD_PRELOAD-}
[[ -f $env_file ]] && while IFS= read -r setting; do
    case $setting in
    RELGATE_SANITIZER_RUNTIME=*) runtime=${setting#*=} ;;
    LD_PRELOAD=*) preloaded=${setting#*=} ;;
    esac
done <"$env_file"

in_tree() {
    find "$tree" -name "$1" -xtype f -print -quit 2>/dev/null
}

in_image() {
    local compiler path
    for compiler in amdclang clang gcc; do
        path=$("$compiler" -print-file-name="$1" 2>/dev/null)
        [[ $path == /* && -f $path ]] && echo "$path" && return
    done
    ldconfig -p 2>/dev/null | sed -n "s|^[[:space:]]*$1[.0-9]* .* => ||p" | head -n 1
}

# gcc's and clang's runtimes do not mix, so ask the candidate's libraries which they link.
linked_runtime() {
    find "$tree" -type f -name '*.so*' -exec grep -ahom 1 --line-buffered \
        -E "lib$tool\.so\.[0-9]+|libclang_rt\.${tool}[-_a-z0-9]*\.so" {} + 2>/dev/null | head -n 1
}

clang_name=libclang_rt.${tool/ubsan/ubsan_standalone}
names=("$clang_name-$(uname -m).so" "$clang_name.so" "lib$tool.so")

find_runtime() {
    local name linked
    for name in "${names[@]:0:2}" "lib$tool.so*"; do
        in_tree "$name" | grep . && return
    done
    linked=$(linked_runtime)
    [[ $linked ]] && names=("$linked")
    for name in "${names[@]}"; do
        in_image "$name" | grep . && return
    done
}

runtime=${runtime:-$(find_runtime)}
[[ $preloaded == "$runtime" ]] && preloaded=''
if [[ -z $runtime ]]; then
    declare -A titles=([asan]=Address [tsan]=Thread [ubsan]=UndefinedBehavior)
    echo "relgate: found no ${titles[$tool]}Sanitizer runtime to preload in the candidate or image" >&2
    exit 1
fi

# The runtime looks up __cxa_throw at its start, and aborts at the first C++ exception if it
# found none; a C program such as Python loads libstdc++ too late for that.
[[ $(in_image libstdc++.so.6) ]] && runtime+=:libstdc++.so.6
echo "LD_PRELOAD=$runtime${preloaded:+:$preloaded}" >>"$env_file"
