# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
step "Two hosts, here two directories, that share nothing but the databases: decisions = resource:orders"
for host in a b; do
    mkdir "$TROTH_SANDBOX/host-$host"
    configure "$TROTH_SANDBOX/host-$host/troth.ini" resource:orders
done
export TROTH_CONFIG=$TROTH_SANDBOX/host-b/troth.ini
"$bin/troth" init
expect_balances 1000 1000

step "Host a transfers 250. It is killed between its two commits, and its disk is destroyed"
(cd "$TROTH_SANDBOX/host-a" && TROTH_CONFIG=troth.ini transfer_and_be_killed 250)
rm -r "$TROTH_SANDBOX/host-a"
expect_balances 750 1000

step "Host b runs troth watch, as any process of the application would do as well"
in_background "$bin/troth" watch
expect_balances 750 1250 100

step "With the watcher running, a transfer of 100 that is killed the same way needs nobody"
transfer_and_be_killed 100
expect_balances 650 1350 100

step "The money adds up, and nothing is left locked"
"$bin/troth" recover
