# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
need serf
step "Three hosts with a heartbeat of 5 minutes, and a Serf agent each, whose member-failed handler is troth evict"
# shellcheck disable=SC2016  # Troth expands the variable.
configure "$TROTH_SANDBOX/gossip.ini" resource:orders '/^decisions = /a heartbeat = 5m\nhost = ${NODE}'
export TROTH_CONFIG=$TROTH_SANDBOX/gossip.ini NODE=web1
"$bin/troth" init
mapfile -t ports < <(free_ports 6)
for number in 1 2 3; do
    in_background serf agent -node "web$number" -profile local -log-level err -bind "127.0.0.1:${ports[number - 1]}" \
        -rpc-addr "127.0.0.1:${ports[number + 2]}" -retry-join "127.0.0.1:${ports[0]}" -retry-interval 1s \
        -event-handler "member-failed=$bin/troth evict" >/dev/null
done
for _ in $(seq 100); do
    [ "$(serf members -rpc-addr "127.0.0.1:${ports[4]}" | grep -c alive)" != 3 ] || break
    sleep 0.1
done
serf members -rpc-addr "127.0.0.1:${ports[4]}"

step "web1 transfers 250, and freezes between its two commits. Its connections stay open, and so does its lease"
FREEZE_AT_COMMIT=1 LD_PRELOAD=$killer "$bin/examples/transfer" 250 &
frozen=$!
expect_balances 750 1000 100

step "Its agent freezes too. The others notice, and each runs the handler"
kill -STOP "${helpers[0]}"
SECONDS=0
(expect_balances 750 1250 1200) || { kill -KILL "$frozen" "${helpers[0]}" && exit 1; }
echo "settled after $SECONDS s"

step "web1 wakes. It was a false alarm, and nothing is done twice"
kill -CONT "$frozen" "${helpers[0]}"
wait "$frozen"
expect_balances 750 1250
"$bin/troth" recover
