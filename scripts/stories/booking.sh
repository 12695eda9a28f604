# shellcheck shell=bash disable=SC2154  # scripts/demo sets the variables.
export TROTH_CONFIG=$TROTH_SANDBOX/booking.ini APPROVAL_MS=2000 PAYMENTS_PORT
PAYMENTS_PORT=$((10000 + RANDOM % 9000))
while (: <"/dev/tcp/127.0.0.1/$PAYMENTS_PORT") 2>/dev/null; do PAYMENTS_PORT=$((PAYMENTS_PORT + 1)); done
configure "$TROTH_CONFIG" "$TROTH_SANDBOX/decisions" '/^url = /a patterns = true'
use_broker
"$bin/troth" init
sql orders 'SET client_min_messages = warning; DROP TABLE IF EXISTS bookings, seats, emails'
sql billing 'DROP TABLE IF EXISTS rooms, payments, history'
sql orders "$(<"$root/examples/booking_orders.sql")"
sql billing "$(<"$root/examples/booking_billing.sql")"
"$bin/examples/booking" declare
for part in payments emails history; do
    in_background "$bin/examples/booking" $part
done
in_background "$bin/troth" relay

# expect_booking BOOKING PAYMENTS EVENTS
expect_booking() {
    local emails history payments deadline=$((SECONDS + 60))
    until [[ ${emails-} = "$3" && ${history-} = "$3" ]] || [ $SECONDS -ge $deadline ]; do
        sleep 0.1
        emails=$(sql orders "SELECT event FROM emails WHERE booking = '$1' ORDER BY turn" | xargs)
        history=$(sql billing "SELECT event FROM history WHERE booking = '$1' ORDER BY turn" | xargs)
    done
    payments=$(sql billing "SELECT amount FROM payments WHERE booking = '$1' ORDER BY turn" | xargs)
    printf 'payments: %s\nemails:   %s\nhistory:  %s\n' "${payments:-none}" "$emails" "$history"
    [[ $payments = "$2" && $emails = "$3" && $history = "$3" ]] || fail "they should be '$2' and '$3'"
}
undone='placed seat.held room.held room.released seat.released cancelled'

step "A trip for 300 is approved early, and twice. Its worker is killed in mid-commit, and another takes over"
"$bin/examples/booking" place lisbon 300
"$bin/troth" saga signal booking lisbon approval --payload yes
"$bin/troth" saga signal booking lisbon approval --payload yes
be_killed "$bin/examples/booking" work
in_background "$bin/examples/booking" work
expect_booking lisbon 300 'placed seat.held room.held confirmed'

step "A trip for 5000: the card is declined, so the room and the seat go back"
"$bin/examples/booking" place tokyo 5000
expect_booking tokyo '' "$undone"

step "A trip for 400 that nobody approves in time is refunded"
"$bin/examples/booking" place oslo 400
expect_booking oslo '400 -400' "$undone"
