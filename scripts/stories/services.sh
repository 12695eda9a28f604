# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
step "Two programs with one decision store: order_client writes to PostgreSQL, and billing_service to MariaDB"
configure "$TROTH_SANDBOX/orders.ini" resource:orders 's/^name = .*/name = orders/; /resource billing/,+1d'
configure "$TROTH_SANDBOX/billing.ini" resource:orders 's/^name = .*/name = billing/'
export TROTH_CONFIG=$TROTH_SANDBOX/orders.ini
"$bin/troth" init
socket=$TROTH_SANDBOX/billing.sock
in_background env TROTH_CONFIG="$TROTH_SANDBOX/billing.ini" "$bin/examples/billing_service" "$socket"
for _ in $(seq 200); do [ -S "$socket" ] || sleep 0.05; done
expect_balances 1000 1000

step "A transfer of 100, in one transaction across both"
"$bin/examples/order_client" 100 "$socket"
expect_balances 900 1100 100

step "A transfer that billing refuses undoes the debit too"
sql billing 'ALTER TABLE accounts ADD CONSTRAINT ceiling CHECK (balance <= 1500)'
! "$bin/examples/order_client" 700 "$socket" || fail "the transfer should have been refused"
sql billing 'ALTER TABLE accounts DROP CONSTRAINT ceiling'
expect_balances 900 1100
