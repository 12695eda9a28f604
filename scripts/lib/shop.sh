# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
# What the saga, tcc and choreography stories share.

open_shop() {
    export TROTH_CONFIG=$TROTH_SANDBOX/shop.ini
    configure "$TROTH_CONFIG" "$TROTH_SANDBOX/decisions" '/^url = /a patterns = true'
    "$bin/troth" init
    sql orders "SET client_min_messages = warning; DROP TABLE IF EXISTS stock;
        CREATE TABLE stock (item text PRIMARY KEY, available int NOT NULL, held int NOT NULL);
        INSERT INTO stock VALUES ('widget', 100, 0), ('box', 10, 0)"
    sql billing 'DROP TABLE IF EXISTS wallets;
        CREATE TABLE wallets (id int PRIMARY KEY, available int NOT NULL, held int NOT NULL);
        INSERT INTO wallets VALUES (1, 1000, 0)'
    expect_shop 100+0 10+0 1000+0
}

# expect_shop WIDGETS BOXES MONEY: each as AVAILABLE+HELD.
expect_shop() {
    local amount="SELECT concat(available, '+', held) FROM" widgets boxes money
    widgets=$(sql orders "$amount stock WHERE item = 'widget'")
    boxes=$(sql orders "$amount stock WHERE item = 'box'")
    money=$(sql billing "$amount wallets")
    echo "available+held: widgets $widgets and boxes $boxes in PostgreSQL, money $money in MariaDB"
    [ "$widgets $boxes $money" = "$*" ] || fail "they should be $*"
}

resume_orders() {
    step "Another process takes the run over, once the dead one's lease has run out"
    timeout 60 "$bin/examples/shop" work
}
