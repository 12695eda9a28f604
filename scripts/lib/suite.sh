# shellcheck shell=bash disable=SC2154  # $root comes from common.sh.
# Building and running the test programs, and counting their results.

passed=0 failed=0 lane_count=${TROTH_TEST_LANES:-4}

# run_program BUILD PROGRAM TALLY: if it passes, leave its counts in the file TALLY.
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
        echo "$count 0" >"$3"
        printf 'ok    %-11s %-44s %3d tests %3d s\n' "$1" "$2" "$count" "$SECONDS"
    else
        grep -av '^\[       OK \]' "$log" | tail -n 60 || true
        printf 'FAIL  %-11s %s (see %s)\n' "$1" "$2" "${log#"$root"/}"
    fi
}

# deal PROGRAM...: print each with its lane. The slowest go first, each to the lane that has least so far. So the
# lanes end together, and a program follows the same ones in every run.
deal() {
    printf '%s\n' "$@" |
        awk 'NR == FNR { seconds[$1] = $2; next } { print ($1 in seconds ? seconds[$1] : 4), $1 }' "$root/tests/seconds.txt" - |
        LC_ALL=C sort -k1,1nr -k2 |
        awk -v lanes="$lane_count" '{
            least = 1
            for (lane = 2; lane <= lanes; lane++) if (load[lane] < load[least]) least = lane
            load[least] += $1
            print $2, least
        }'
}

# run_lane BUILD TALLIES PROGRAM...: run this lane's share, on servers of its own.
run_lane() {
    local build=$1 tallies=$2 program servers_up=false
    shift 2
    export TROTH_LANE
    for program; do
        grep -qxF "$program $TROTH_LANE" <<<"$dealt" || continue
        if ! $servers_up && [[ " $serverless " != *" $program "* ]]; then
            start_sandbox
            servers_up=true
        fi
        run_program "$build" "$program" "$tallies/${program//\//-}"
    done
}

# run_suite BUILD PATTERN [EXCEPT]: build and run the test programs whose paths match. They mostly wait for servers
# and timeouts, so several run at once.
run_suite() {
    local directory=$root/build/$1 program serverless dealt tests=() tools lanes=() tallies tally its_passed its_failed
    serverless=$(make -s -C "$directory" print-serverless_tests)
    read -ra tools <<<"$(make -s -C "$directory" print-test_tools)"
    for program in $(make -s -C "$directory" print-server_tests) $serverless; do
        [[ ! $program =~ $2 || $program = "${3:-}" ]] || tests+=("$program")
    done
    [ ${#tests[@]} -gt 0 ] || fail "no test program matches $2"
    dealt=$(deal "${tests[@]}")
    quietly make -C "$directory" -j"$(nproc)" "${tests[@]}" "${tools[@]}"
    need "${server_packages[@]}"
    tallies=$(mktemp -d)
    while [ ${#lanes[@]} -lt "$lane_count" ]; do
        TROTH_LANE=$((${#lanes[@]} + 1)) run_lane "$1" "$tallies" "${tests[@]}" &
        lanes+=($!)
    done
    wait "${lanes[@]}" || true
    for program in "${tests[@]}"; do
        tally=$tallies/${program//\//-}
        read -r its_passed its_failed 2>/dev/null <"$tally" || its_passed=0 its_failed=1
        passed=$((passed + its_passed)) failed=$((failed + its_failed))
    done
    rm -r "$tallies"
}

report_totals() {
    echo "$passed passed, $failed failed"
    [ "$failed" = 0 ] && [ "$passed" -gt 0 ]
}
