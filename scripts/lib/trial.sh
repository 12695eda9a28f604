# shellcheck shell=bash disable=SC2154  # scripts/release sets $work, $source and $prefix.
# Trying an installed Troth on the sandbox's servers, from the current directory.

prepare_trials() {
    killer=$work/kill_at_commit.so
    cc -shared -fPIC -D_GNU_SOURCE -o "$killer" "$root/examples/kill_at_commit.c"
    # A second database on each server, for a build that has only that server's driver.
    database=postgres sql orders 'CREATE DATABASE second TEMPLATE orders'
    sql billing 'CREATE DATABASE second; CREATE TABLE second.accounts LIKE accounts'
    sql billing 'INSERT INTO second.accounts SELECT * FROM accounts'
    # shellcheck source=/dev/null
    . "$TROTH_SANDBOX/settings"
}

# start_afresh DECISIONS
start_afresh() {
    export TROTH_CONFIG=$PWD/troth.ini
    configure "$TROTH_CONFIG" "$1"
    reset_balances
}

# set_url RESOURCE URL
set_url() {
    sed -i "/^\[resource $1\]/{n;s|=.*|= $2|}" "$TROTH_CONFIG"
}

# shellcheck disable=SC2317  # expect_balances calls it.
use_only_postgresql() {
    set_url billing "postgresql://troth:$PASSWORD@127.0.0.1:$PG_PORT/second"
    credited() { database=second sql orders 'SELECT balance FROM accounts'; }
}

# shellcheck disable=SC2317  # expect_balances calls it.
use_only_mysql() {
    set_url orders "mysql://troth:$PASSWORD@127.0.0.1:$MY_PORT/second"
    debited() { sql billing 'SELECT balance FROM second.accounts'; }
}

use_only_odbc() {
    local login="SERVER=127.0.0.1;UID=troth;PWD=$PASSWORD"
    set_url orders "odbc:DRIVER={PostgreSQL Unicode};$login;PORT=$PG_PORT;DATABASE=orders;CommLog=0"
    set_url billing "odbc:DRIVER={MariaDB Unicode};$login;PORT=$MY_PORT;DATABASE=billing"
}

# build_program COMPILER FILE PKG-CONFIG-NAME...: make ./transfer.
build_program() {
    local flags
    flags=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "${@:3}")
    # shellcheck disable=SC2086  # One word for each flag.
    "$1" ${CPPFLAGS:-} -o transfer "$source/$2" $flags
    # Leave only what a runtime package holds.
    [ "$prefix" = /usr ] || rm -r "$prefix/include" "$prefix"/lib/{pkgconfig,*.so,*.la}
}

try_installation() {
    grep -qE "libtroth.so.1 => ($prefix|${prefix#/usr})/lib" <(ldd transfer) || fail "it is not the Troth under $prefix"
    ./transfer 100
    expect_balances 900 1100
    be_killed ./transfer 250
    expect_balances 900 1100
    await_recovery
    expect_balances 650 1350
}

# With etcd, a dead owner's transactions wait until its lease has run out.
await_recovery() {
    local give_up=$((SECONDS + 60))
    until "$prefix/bin/troth" recover && [ "$(debited)" != 900 ]; do
        [ $SECONDS -lt $give_up ] || fail "troth recover did not finish the transfer"
        sleep 1
    done
}

try_etcd() {
    local url
    url=$("$root/scripts/sandbox" etcd up)
    start_afresh "$url"
    "$prefix/bin/troth" init
    try_installation
    "$root/scripts/sandbox" etcd down
}
