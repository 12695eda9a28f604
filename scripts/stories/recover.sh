# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
expect_balances 1000 1000

step "A transfer of 100"
"$bin/examples/transfer" 100
expect_balances 900 1100

step "A transfer of 250, killed once it has decided to commit, before either database has heard"
transfer_and_be_killed 250
expect_balances 900 1100

step "troth status"
! "$bin/troth" status || fail "troth status should have found the transfer in doubt"

step "troth recover"
"$bin/troth" recover
expect_balances 650 1350

step "The money adds up, and nothing is left locked"
