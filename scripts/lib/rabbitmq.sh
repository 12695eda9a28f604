# shellcheck shell=bash disable=SC2154  # $dir comes from scripts/sandbox.
# The sandbox's RabbitMQ broker, with an Erlang port mapper and cookie of its own, on loopback, in $dir/rabbitmq.

rabbitmq_load() {
    rabbitmq_home=$dir/rabbitmq
    [[ -O $dir && -f $rabbitmq_home/ports ]] || fail "there is no broker in $dir; run: scripts/sandbox rabbitmq up"
    read -r amqp_port amqps_port distribution_port epmd_port <"$rabbitmq_home/ports"
    rabbitmq_password=$(cat "$rabbitmq_home/password")
    rabbitmq_programs=/usr/lib/rabbitmq/bin # Those on the PATH switch to the system's own broker.
    if [ -L "$rabbitmq_home/prefix" ]; then
        rabbitmq_programs=$(readlink "$rabbitmq_home/prefix")/lib/rabbitmq/sbin
        PATH=$(readlink "$rabbitmq_home/prefix")/bin:$PATH # For its own Erlang.
    fi
}

# rabbitmq_run [NAME=VALUE...] COMMAND...: with none of the caller's or the system's settings.
rabbitmq_run() {
    local erlang='+S 2:2 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false'
    erlang+=' -kernel inet_dist_use_interface {127,0,0,1}'
    as_server_user env -i -C "$rabbitmq_home" PATH="$PATH" LANG=C.UTF-8 HOME="$rabbitmq_home" \
        ERL_CRASH_DUMP_SECONDS=0 \
        ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT="$epmd_port" RABBITMQ_DIST_PORT="$distribution_port" \
        RABBITMQ_NODENAME=sandbox@localhost RABBITMQ_SERVER_ERL_ARGS="$erlang" RABBITMQ_CTL_ERL_ARGS="$erlang" \
        RABBITMQ_CONF_ENV_FILE="$rabbitmq_home/none" RABBITMQ_CONFIG_FILE="$rabbitmq_home/rabbitmq.config" \
        RABBITMQ_CONFIG_FILES="$rabbitmq_home/none" RABBITMQ_ADVANCED_CONFIG_FILE="$rabbitmq_home/none.config" \
        RABBITMQ_ENABLED_PLUGINS_FILE="$rabbitmq_home/plugins" RABBITMQ_MNESIA_BASE="$rabbitmq_home/data" \
        RABBITMQ_LOG_BASE="$rabbitmq_home" RABBITMQ_LOGS=- "$@"
}

rabbitmq_listeners() {
    local tls=$rabbitmq_home/tls
    echo "{tcp_listeners, [{\"127.0.0.1\", $amqp_port}]},"
    [ ! -d "$tls" ] || cat <<CONFIG
{ssl_listeners, [{"127.0.0.1", $amqps_port}]},
{ssl_options, [{cacertfile, "$tls/ca.pem"}, {certfile, "$tls/server.pem"}, {keyfile, "$tls/server.key"},
               {verify, verify_peer}, {fail_if_no_peer_cert, true}]},
CONFIG
}

rabbitmq_create() {
    need rabbitmq-server openssl procps util-linux
    claim_subdirectory rabbitmq
    [ "$1" != --tls ] || make_mutual_certificates "$dir/rabbitmq/tls" DNS:localhost
    od -An -N12 -tx1 /dev/urandom | tr -d ' ' >"$dir/rabbitmq/password"
    od -An -N12 -tx1 /dev/urandom | tr -d ' \n' >"$dir/rabbitmq/.erlang.cookie"
    [ -z "${TROTH_RABBITMQ:-}" ] || ln -s "$TROTH_RABBITMQ" "$dir/rabbitmq/prefix"
    free_ports 4 | paste -s >"$dir/rabbitmq/ports"
    rabbitmq_load
    # Erlang's own format, which spares each start the translation of the newer one.
    cat >"$rabbitmq_home/rabbitmq.config" <<CONFIG
[{rabbit, [$(rabbitmq_listeners)
{default_user, <<"troth">>}, {default_pass, <<"$rabbitmq_password">>}]}].
CONFIG
    [ "$(id -u)" != 0 ] || chown -R nobody "$rabbitmq_home"
}

# rabbitmq_await NAME PORT PID: until the process listens there.
rabbitmq_await() {
    local give_up=$((SECONDS + 120))
    echo "$3" >"$(pid_file "$1")"
    until grep -q "0100007F:$(printf %04X "$2") 00000000:0000 0A" /proc/net/tcp; do
        if [ $SECONDS -ge $give_up ] || ! kill -0 "$3" 2>/dev/null; then
            tail -n 20 "$rabbitmq_home/log" >&2
            fail "$1 did not start"
        fi
        sleep 0.05
    done
}

rabbitmq_start() {
    local last_port=$amqp_port
    [ ! -d "$rabbitmq_home/tls" ] || last_port=$amqps_port
    if ! pid_of epmd >/dev/null; then
        # Run by this name, so that pid_of knows it.
        ln -sf "$(command -v epmd)" "$rabbitmq_home/epmd"
        rabbitmq_run setsid "$rabbitmq_home/epmd" >>"$rabbitmq_home/log" 2>&1 </dev/null &
        rabbitmq_await epmd "$epmd_port" $!
    fi
    if ! pid_of rabbitmq >/dev/null; then
        # The variable makes the script become the server, rather than stay as its parent.
        rabbitmq_run RUNNING_UNDER_SYSTEMD=true setsid "$rabbitmq_programs/rabbitmq-server" \
            >>"$rabbitmq_home/log" 2>&1 </dev/null &
        rabbitmq_await rabbitmq "$last_port" $!
    fi
}

rabbitmq_url() {
    local tls=$rabbitmq_home/tls
    if [[ -d $tls && ${1:-} != --no-tls ]]; then
        echo "amqps://troth:$rabbitmq_password@localhost:$amqps_port?cacert=$tls/ca.pem&cert=$tls/client.pem&key=$tls/client.key"
    else
        echo "amqp://troth:$rabbitmq_password@127.0.0.1:$amqp_port"
    fi
}

rabbitmq_ctl() {
    local port
    port=$(free_port)
    rabbitmq_run RABBITMQ_CTL_DIST_PORT_MIN="$port" RABBITMQ_CTL_DIST_PORT_MAX=$((port + 10)) \
        "$rabbitmq_programs/rabbitmqctl" "$@"
}

rabbitmq_down() {
    [[ -O $dir && -f $dir/rabbitmq/ports ]] || return 0
    crash rabbitmq
    crash epmd
    rm -rf "$dir/rabbitmq"
}

rabbitmq_command() {
    case ${1:-} in
    up)
        [ -f "$dir/rabbitmq/ports" ] || rabbitmq_create "${2:-}"
        rabbitmq_load
        rabbitmq_start
        rabbitmq_url "${2:-}"
        ;;
    down) rabbitmq_down ;;
    url | start | ctl) rabbitmq_load && "rabbitmq_$1" "${@:2}" ;;
    kill) rabbitmq_load && crash rabbitmq ;;
    *) usage >&2 && exit 2 ;;
    esac
}
