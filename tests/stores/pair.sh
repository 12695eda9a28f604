#!/usr/bin/env bash
# A PostgreSQL primary and its synchronous standby, with the sandbox's programs and password.
# Both can speak German, as lc_messages = 'de_DE.UTF-8'.
# usage: pair.sh up PRIMARY_PORT STANDBY_PORT | crash | restart | stall | resume | promote | down
set -euo pipefail
# shellcheck source=/dev/null
. "$TROTH_SANDBOX/settings"
dir=$TROTH_SANDBOX/pair
# shellcheck disable=SC2153  # $PASSWORD comes from the settings.
export PGPASSWORD=$PASSWORD PGHOST=127.0.0.1 PGUSER=troth PGDATABASE=postgres LOCPATH=$TROTH_SANDBOX/locales

# pg PROGRAM ARGUMENT...: PostgreSQL does not run as root.
pg() {
    set -- "$PG_BIN/$1" "${@:2}"
    [ "$(id -u)" != 0 ] || set -- setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
    (cd "$dir" && "$@")
}

start() {
    pg pg_ctl -s -D "$dir/$1" -l "$dir/$1.log" -o "-p $2" start
}

# No checkpoint, and no goodbye to the standby.
crash() {
    [ ! -f "$dir/$1/postmaster.pid" ] || pg pg_ctl -s -D "$dir/$1" -m immediate stop
}

case $1 in
up)
    mkdir -m 700 "$dir"
    [ -d "$LOCPATH" ] || (umask 022 && mkdir "$LOCPATH" && localedef -i de_DE -f UTF-8 "$LOCPATH/de_DE.UTF-8")
    echo "$PASSWORD" >"$dir/password"
    [ "$(id -u)" != 0 ] || chown -R nobody "$dir"
    pg initdb -D primary -U troth -A scram-sha-256 -E UTF8 --locale=C --no-sync --pwfile=password >/dev/null
    printf '%s\n' 'max_prepared_transactions = 100' "listen_addresses = '127.0.0.1'" \
        "unix_socket_directories = ''" >>"$dir/primary/postgresql.conf"
    start primary "$2"
    pg psql -Xq -p "$2" -c 'CREATE DATABASE orders'
    pg pg_basebackup -p "$2" -D standby --checkpoint=fast --no-sync --write-recovery-conf
    start standby "$3"
    pg psql -Xq -p "$2" -c "ALTER SYSTEM SET synchronous_standby_names = '*'" -c 'SELECT pg_reload_conf()' >/dev/null
    for _ in $(seq 300); do
        [ "$(pg psql -XAt -p "$2" -c 'SELECT sync_state FROM pg_stat_replication')" != sync ] || exit 0
        sleep 0.1
    done
    echo "the standby did not become synchronous" >&2
    exit 1
    ;;
crash) crash primary ;;
restart) pg pg_ctl -s -D "$dir/primary" -l "$dir/primary.log" -m fast restart ;;
stall) crash standby ;;
resume) pg pg_ctl -s -D "$dir/standby" -l "$dir/standby.log" restart 2>/dev/null ;;
promote) pg pg_ctl -s -D "$dir/standby" promote ;;
down)
    crash primary
    crash standby
    rm -rf "$dir"
    ;;
esac
