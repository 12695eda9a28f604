# shellcheck shell=bash disable=SC2154  # The caller sets $root, and $killer to kill_at_commit.so.
# Telling a story on the sandbox's servers, and checking how it comes out.

step() {
    printf '\n== %s\n' "$*"
}

sql() {
    "$root/scripts/sandbox" sql "$@"
}

debited() {
    sql orders 'SELECT balance FROM accounts WHERE id = 1'
}

credited() {
    sql billing 'SELECT balance FROM accounts WHERE id = 1'
}

reset_balances() {
    sql orders 'UPDATE accounts SET balance = 1000'
    sql billing 'UPDATE accounts SET balance = 1000'
}

# expect_balances ORDERS BILLING [TRIES]
expect_balances() {
    local orders billing tries=${3:-1}
    while orders=$(debited) billing=$(credited) && [ "$orders $billing" != "$1 $2" ] && [ $((tries -= 1)) -gt 0 ]; do
        sleep 0.05
    done
    echo "balances: orders $orders + billing $billing = $((orders + billing))"
    [ "$orders $billing" = "$1 $2" ] || fail "the balances should be $1 and $2"
}

# be_killed COMMAND...: at its first commit on MariaDB, or of a prepared branch.
be_killed() {
    local status=0
    { LD_PRELOAD=$killer "$@" || status=$?; } 2>/dev/null
    [ $status = 137 ] || fail "it should have been killed, but ended with status $status"
    echo "killed by signal 9"
}

# configure FILE DECISIONS [SED-SCRIPT]: a variant of the sandbox's configuration.
configure() {
    sed -e "s|^decisions = .*|decisions = $2|" -e "${3:-}" "$TROTH_SANDBOX/troth.ini" >"$1"
}
