if BUILD_PQ
if BUILD_MYSQL
noinst_PROGRAMS += examples/transfer examples/transfer_batch examples/transfer_tx
noinst_PROGRAMS += examples/billing_service examples/order_client examples/shop
if HAVE_LIBUV
noinst_PROGRAMS += examples/event_loop
endif
if BUILD_HTTP
noinst_PROGRAMS += examples/wallet_service
endif
if BUILD_AMQP
noinst_PROGRAMS += examples/choreography examples/outbox_receive examples/outbox_send
if BUILD_HTTP
noinst_PROGRAMS += examples/booking
endif
endif
noinst_LTLIBRARIES += examples/kill_at_commit.la
endif
endif
examples_billing_service_LDADD = $(both_drivers)
examples_event_loop_LDADD = libtroth.la $(UV_LIBS)
examples_order_client_LDADD = $(both_drivers)
examples_transfer_LDADD = $(both_drivers)
examples_transfer_batch_LDADD = libtroth.la
examples_transfer_tx_LDADD = $(both_drivers)
examples_wallet_service_LDADD = libtroth.la $(HTTP_LIBS)
examples_kill_at_commit_la_LDFLAGS = -module -avoid-version -rpath $(libdir)

shop_steps = examples/order_saga.c examples/order_tcc.c examples/shop.h examples/shop_steps.c
examples_shop_SOURCES = examples/shop.c $(shop_steps)
examples_shop_LDADD = libtroth-patterns.la libtroth.la
examples_choreography_LDADD = libtroth-patterns.la libtroth.la
examples_outbox_receive_LDADD = libtroth-patterns.la libtroth.la
examples_outbox_send_LDADD = libtroth-patterns.la libtroth.la

booking_steps = examples/booking.h examples/booking_common.c examples/booking_saga.c
examples_booking_SOURCES = examples/booking.c examples/booking_inboxes.c examples/booking_payments.c $(booking_steps)
examples_booking_LDADD = libtroth-patterns.la libtroth.la $(HTTP_LIBS)
EXTRA_DIST += examples/booking_billing.sql examples/booking_orders.sql
