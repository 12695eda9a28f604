# shellcheck shell=bash disable=SC2154  # scripts/sandbox sets the variables.
# The part of scripts/sandbox that runs PgBouncer in front of its PostgreSQL.

pooler_port() {
    sed -n 's/^listen_port = //p' "$dir/pooler/pgbouncer.ini" 2>/dev/null ||
        fail "there is no pooler in $dir; run: scripts/sandbox pooler up"
}

pooler_url() {
    local port
    port=$(pooler_port) || exit
    echo "postgresql://troth:$PASSWORD@127.0.0.1:$port/${1:-orders}"
}

pooler_ctl() {
    PGPASSWORD=$PASSWORD psql -X -h 127.0.0.1 -p "$(pooler_port)" -U troth -d pgbouncer -qAtc "$1"
}

# PgBouncer asks the server for each password, so every role and database works through it.
pooler_configure() {
    echo "\"troth\" \"$PASSWORD\"" >"$dir/pooler/users"
    cat >"$dir/pooler/pgbouncer.ini" <<INI
[databases]
* = host=127.0.0.1 port=$PG_PORT auth_user=troth

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(free_port)
unix_socket_dir =
pidfile = $(pid_file pooler)
auth_type = scram-sha-256
auth_file = $dir/pooler/users
admin_users = troth
pool_mode = $1
default_pool_size = $2
max_client_conn = 500
INI
    [ "$(id -u)" != 0 ] || chown -R nobody "$dir/pooler"
}

pooler_start() {
    if ! pid_of pooler >/dev/null; then
        rm -f "$(pid_file pooler)"
        as_server_user setsid pgbouncer "$dir/pooler/pgbouncer.ini" >>"$dir/pooler.log" 2>&1 </dev/null &
    fi
    for _ in $(seq 400); do
        pooler_ctl 'SHOW VERSION' >/dev/null 2>&1 && return
        sleep 0.05
    done
    tail -n 20 "$dir/pooler.log" >&2
    fail "the pooler did not start"
}

pooler_down() {
    crash pooler
    rm -rf "$dir/pooler" "$dir/pooler.log"
}

pooler_up() {
    [[ $1 =~ ^(session|transaction)$ && $2 =~ ^[1-9][0-9]*$ ]] ||
        fail "usage: scripts/sandbox pooler up [session|transaction] [SIZE]"
    need pgbouncer
    pooler_down
    claim_subdirectory pooler
    pooler_configure "$1" "$2"
    pooler_start
    pooler_url
}

pooler_command() {
    load_settings
    case ${1:-} in
    up) pooler_up "${2:-transaction}" "${3:-20}" ;;
    down) pooler_down ;;
    url) pooler_url "${2:-}" ;;
    port) pooler_port ;;
    kill) crash pooler ;;
    start) pooler_port >/dev/null && pooler_start ;;
    ctl) pooler_ctl "${2:-}" ;;
    *) fail "there is no command \"pooler ${1:-}\"; see scripts/sandbox --help" ;;
    esac
}
