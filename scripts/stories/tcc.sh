# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
# shellcheck source=scripts/lib/shop.sh
. "$root/scripts/lib/shop.sh"
open_shop

step "An order for 3, placed twice"
"$bin/examples/shop" order-tcc first 3
"$bin/examples/shop" order-tcc first 3
expect_shop 97+0 7+0 970+0

step "An order for 8: there are too few boxes, so the money and the widgets that were held are released"
"$bin/examples/shop" order-tcc second 8
expect_shop 97+0 7+0 970+0

step "An order for 5, killed in the middle of its payment"
be_killed "$bin/examples/shop" order-tcc third 5
expect_shop 92+5 7+0 970+0

resume_orders
expect_shop 92+0 2+0 920+0

step "Stock and money add up"
