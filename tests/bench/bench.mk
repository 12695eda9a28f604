# The programs of scripts/bench.
test_tools += tests/bench/delay tests/bench/inbox tests/bench/load tests/bench/outbox
tests_bench_delay_LDADD =
tests_bench_inbox_LDADD = libtroth-patterns.la $(both_drivers) $(AMQP_LIBS)
tests_bench_load_SOURCES = \
	tests/bench/batches.c tests/bench/by_hand.c \
	tests/bench/load.c tests/bench/load.h \
	tests/bench/recovery.c \
	tests/bench/sagas.c \
	tests/bench/switches.c \
	tests/bench/with_troth.c \
	tests/support/intercept.c
tests_bench_load_CPPFLAGS = $(AM_CPPFLAGS)
tests_bench_load_LDADD = libtroth-patterns.la $(both_drivers) libtroth-odbc.la $(ODBC_LIBS) -lm
tests_bench_load_LDFLAGS = $(AM_LDFLAGS) -no-install
tests_bench_outbox_LDADD = libtroth-patterns.la libtroth.la $(AMQP_LIBS)
EXTRA_DIST += tests/bench/Peer.java tests/bench/figures.py tests/bench/run.py tests/bench/switches.py
