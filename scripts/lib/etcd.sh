# shellcheck shell=bash disable=SC2154  # $dir comes from scripts/sandbox.
# The sandbox's etcd cluster: members 1 to 3, on loopback, in $dir/etcd.

etcd_members=(1 2 3)

etcd_load() {
    [[ -O $dir && -f $dir/etcd/ports ]] || fail "there is no etcd cluster in $dir; run: scripts/sandbox etcd up"
    mapfile -t -O 1 etcd_ports <"$dir/etcd/ports" # Three for clients, then three for peers.
    etcd_tls=$dir/etcd/tls
    if [ -d "$etcd_tls" ]; then etcd_scheme=https; else etcd_scheme=http; fi
}

etcd_check_member() {
    [[ $1 = [123] ]] || fail "there is no etcd member \"$1\"; use 1, 2 or 3"
}

etcd_create() {
    need etcd-server etcd-client curl openssl util-linux
    claim_subdirectory etcd
    [ "$1" != --tls ] || make_mutual_certificates "$dir/etcd/tls" IP:127.0.0.1
    free_ports 6 >"$dir/etcd/ports"
    [ "$(id -u)" != 0 ] || chown -R nobody "$dir/etcd"
}

etcd_launch() {
    local member peers=() tls=()
    local client=$etcd_scheme://127.0.0.1:${etcd_ports[$1]} peer=http://127.0.0.1:${etcd_ports[$1 + 3]}
    for member in "${etcd_members[@]}"; do
        peers+=("member$member=http://127.0.0.1:${etcd_ports[member + 3]}")
    done
    [ "$etcd_scheme" = http ] || tls=(--cert-file "$etcd_tls/server.pem" --key-file "$etcd_tls/server.key"
        --client-cert-auth --trusted-ca-file "$etcd_tls/ca.pem")
    echo $BASHPID >"$(pid_file "etcd$1")"
    as_server_user setsid etcd --name "member$1" --data-dir "$dir/etcd/$1" --logger zap \
        --listen-client-urls "$client" --advertise-client-urls "$client" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
        --initial-cluster "$(IFS=, && echo "${peers[*]}")" \
        --heartbeat-interval 50 --election-timeout 500 --pre-vote --bcrypt-cost 4 "${tls[@]}"
}

# etcd_metric MEMBER NAME: whether that gauge of the member is 1.
etcd_metric() {
    local tls=() metrics
    [ "$etcd_scheme" = http ] || tls=(--cacert "$etcd_tls/ca.pem" --cert "$etcd_tls/client.pem" --key "$etcd_tls/client.key")
    metrics=$(curl -qs --noproxy '*' --max-time 1 "${tls[@]}" "$etcd_scheme://127.0.0.1:${etcd_ports[$1]}/metrics") &&
        grep -qx "etcd_server_$2 1" <<<"$metrics"
}

etcd_has_quorum() {
    local member running=0
    for member in "${etcd_members[@]}"; do
        if pid_of "etcd$member" >/dev/null; then running=$((running + 1)); fi
    done
    [ $running -ge 2 ]
}

# etcd_start MEMBER...: a member serves only once it has a quorum, so one that is alone is not waited for.
etcd_start() {
    local member give_up=$((SECONDS + 60))
    for member; do
        pid_of "etcd$member" >/dev/null || etcd_launch "$member" >>"$dir/etcd/$member.log" 2>&1 </dev/null &
    done
    for member; do
        until pid_of "etcd$member" >/dev/null && { ! etcd_has_quorum && [ $# = 1 ] || etcd_metric "$member" has_leader; }; do
            if [ $SECONDS -ge $give_up ]; then
                tail -n 20 "$dir/etcd/$member.log" >&2
                fail "etcd member $member did not start"
            fi
            sleep 0.05
        done
    done
}

etcd_leader() {
    local member give_up=$((SECONDS + 30))
    while [ $SECONDS -lt $give_up ]; do
        for member in "${etcd_members[@]}"; do
            if etcd_metric "$member" is_leader; then echo "$member" && return; fi
        done
        sleep 0.05
    done
    fail "the etcd cluster has no leader; start its members with: scripts/sandbox etcd up"
}

etcd_url() {
    local hosts=127.0.0.1:${etcd_ports[1]},127.0.0.1:${etcd_ports[2]},127.0.0.1:${etcd_ports[3]}
    if [ "$etcd_scheme" = http ]; then
        echo "etcd://$hosts"
    else
        echo "etcds://$hosts?cacert=$etcd_tls/ca.pem&cert=$etcd_tls/client.pem&key=$etcd_tls/client.key"
    fi
}

etcd_down() {
    local member
    [[ -O $dir && -f $dir/etcd/ports ]] || return 0
    for member in "${etcd_members[@]}"; do crash "etcd$member"; done
    rm -rf "$dir/etcd"
}

etcd_command() {
    case $1 in
    up)
        [ -f "$dir/etcd/ports" ] || etcd_create "$2"
        etcd_load
        etcd_start "${etcd_members[@]}"
        etcd_url
        ;;
    down) etcd_down ;;
    url | leader) etcd_load && "etcd_$1" ;;
    kill) etcd_load && etcd_check_member "$2" && crash "etcd$2" ;;
    start) etcd_load && etcd_check_member "$2" && etcd_start "$2" ;;
    *) usage >&2 && exit 2 ;;
    esac
}
