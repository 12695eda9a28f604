# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
# shellcheck source=scripts/lib/shop.sh
. "$root/scripts/lib/shop.sh"
open_shop
use_broker
sql orders 'SET client_min_messages = warning; DROP TABLE IF EXISTS purchases;
    CREATE TABLE purchases (id int PRIMARY KEY, state text NOT NULL)'
for service in order stock account; do
    in_background "$bin/examples/choreography" $service
done
in_background "$bin/troth" relay

# place ORDER QUANTITY OUTCOME
place() {
    local state deadline=$((SECONDS + 60))
    "$bin/examples/choreography" place "$1" "$2"
    while state=$(sql orders "SELECT state FROM purchases WHERE id = $1") && [[ $state = placed && $SECONDS -lt $deadline ]]; do
        sleep 0.05
    done
    echo "order $1: $state"
    [ "$state" = "$3" ] || fail "it should be: $3"
}

step "An order for 3 at 20 each: three services react to each other's events"
place 1 3 paid
expect_shop 97+0 10+0 940+0

step "An order for 200: the stock service refuses"
place 2 200 'no stock'
expect_shop 97+0 10+0 940+0

step "An order for 60: the account service refuses, so the stock service puts the widgets back"
place 3 60 'no money'
expect_shop 97+0 10+0 940+0

step "Stock and money add up"
