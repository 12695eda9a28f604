# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
export TROTH_CONFIG=$TROTH_SANDBOX/outbox.ini
configure "$TROTH_CONFIG" "$TROTH_SANDBOX/decisions" '/^url = /a patterns = true'
use_broker
"$bin/troth" init

step "A debit of 100 commits with its message. No relay is running, so the message waits"
"$bin/examples/outbox_send" 100
"$bin/troth" outbox list
expect_balances 900 1000

step "A debit of 5000 rolls back, and so does its message"
! "$bin/examples/outbox_send" 5000 || fail "it should have rolled back"

step "The relay publishes, and the receiver is killed before it can commit"
in_background "$bin/troth" relay
be_killed timeout 60 "$bin/examples/outbox_receive"
expect_balances 900 1000

step "Another receiver gets the message again, and then a second one"
in_background "$bin/examples/outbox_receive"
"$bin/examples/outbox_send" 1
expect_balances 899 1101 400

step "Each committed debit was credited once"
