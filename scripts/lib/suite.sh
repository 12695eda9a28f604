# shellcheck shell=bash disable=SC2154  # $root comes from common.sh.
# Building and running the test programs, and counting their results.

passed=0 failed=0
serverless='^tests/(unit|tables|sim)/'

# A sanitizer's report fails the program even if it came from a child whose exit status nobody read.
run_program() {
    local path=$root/build/$1/$2 status=0 count
    local log=$path.log report=$path.report
    rm -f "$report".*
    SECONDS=0
    ASAN_OPTIONS="log_path='$report' ${ASAN_OPTIONS:-}" TSAN_OPTIONS="log_path='$report' ${TSAN_OPTIONS:-}" \
        timeout -k 5 600 "$path" >"$log" 2>&1 </dev/null || status=$?
    cat "$report".* >>"$log" 2>/dev/null || true
    count=$(grep -ac '^\[       OK \]' "$log") || status=1
    if [ $status = 0 ] && ! grep -aqE '^SUMMARY: .*Sanitizer|: runtime error: ' "$log"; then
        passed=$((passed + count))
        printf 'ok    %-11s %-44s %3d tests %3d s\n' "$1" "$2" "$count" "$SECONDS"
    else
        failed=$((failed + 1))
        grep -av '^\[       OK \]' "$log" | tail -n 60 || true
        printf 'FAIL  %-11s %s (see %s)\n' "$1" "$2" "${log#"$root"/}"
    fi
}

# run_suite BUILD PATTERN [EXCEPT]: build and run the test programs whose paths match, on servers of their own.
run_suite() {
    local directory=$root/build/$1 program tests=() tools=() servers_up=false
    for program in $(make -s -C "$directory" print-check_PROGRAMS); do
        if [[ $program != */test_* ]]; then
            tools+=("$program")
        elif [[ $program =~ $2 && $program != "${3:-}" ]]; then
            tests+=("$program")
        fi
    done
    [ ${#tests[@]} -gt 0 ] || fail "no test program matches $2"
    quietly make -C "$directory" -j"$(nproc)" check check_PROGRAMS="${tests[*]} ${tools[*]}"
    for program in "${tests[@]}"; do
        if ! $servers_up && [[ ! $program =~ $serverless ]]; then
            start_sandbox
            servers_up=true
        fi
        run_program "$1" "$program"
    done
    if $servers_up; then "$root/scripts/sandbox" down; fi
}

report_totals() {
    echo "$passed passed, $failed failed"
    [ "$failed" = 0 ] && [ "$passed" -gt 0 ]
}
