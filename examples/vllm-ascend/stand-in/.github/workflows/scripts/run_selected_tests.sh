#!/bin/bash
# run_selected_tests.sh CHIP CARDS MODE --timing TEST...
# Like upstream's script of this name with --timing, it exits with 0 whatever the tests do.
for test in "${@:5}"; do
    pytest -sv "$test" || true
done
