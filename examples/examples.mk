if BUILD_PQ
if BUILD_MYSQL
noinst_PROGRAMS += examples/transfer examples/transfer_batch examples/transfer_tx
noinst_PROGRAMS += examples/billing_service examples/order_client
noinst_LTLIBRARIES += examples/kill_at_commit.la
endif
endif
examples_billing_service_LDADD = $(both_drivers)
examples_order_client_LDADD = $(both_drivers)
examples_transfer_LDADD = $(both_drivers)
examples_transfer_batch_LDADD = libtroth.la
examples_transfer_tx_LDADD = $(both_drivers)
examples_kill_at_commit_la_LDFLAGS = -module -avoid-version -rpath $(libdir)
