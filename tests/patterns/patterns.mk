# Sagas, the barrier, the outbox and the inbox, on real servers.
server_tests += \
	tests/patterns/test_amqp \
	tests/patterns/test_barrier \
	tests/patterns/test_barrier_sql \
	tests/patterns/test_barrier_upgrade \
	tests/patterns/test_http \
	tests/patterns/test_inbox \
	tests/patterns/test_order \
	tests/patterns/test_outbox \
	tests/patterns/test_saga \
	tests/patterns/test_saga_steering \
	tests/patterns/test_saga_waits \
	tests/patterns/test_saga_waits_crash \
	tests/patterns/test_saga_crash

patterns_libraries = libtroth-patterns.la $(bank_libraries)
# The library does not export a destination, so its test has objects of its own.
tests_patterns_test_amqp_SOURCES = tests/patterns/test_amqp.c \
	patterns/amqp/address.c patterns/amqp/link.c patterns/amqp/properties.c patterns/amqp/publisher.c \
	xa/base/wire.c
tests_patterns_test_amqp_CFLAGS = $(AM_CFLAGS)
tests_patterns_test_amqp_LDADD = tests/messages/libbroker.la tests/support/libtesting.la liberror.la libcore.la libos.la
tests_patterns_test_barrier_LDADD = $(patterns_libraries)
tests_patterns_test_barrier_sql_LDADD = $(patterns_libraries)
tests_patterns_test_barrier_upgrade_SOURCES = tests/patterns/test_barrier_upgrade.c tests/formats/sample.c
tests_patterns_test_barrier_upgrade_LDADD = $(patterns_libraries)
tests_patterns_test_http_LDADD = tests/support/libendpoint.la $(patterns_libraries)
tests_patterns_test_inbox_LDADD = $(message_libraries)
tests_patterns_test_order_LDADD = $(message_libraries)
tests_patterns_test_outbox_LDADD = tests/support/libendpoint.la $(patterns_libraries)
tests_patterns_test_saga_LDADD = $(patterns_libraries)
tests_patterns_test_saga_crash_SOURCES = tests/patterns/test_saga_crash.c $(shop_steps)
tests_patterns_test_saga_crash_LDADD = $(patterns_libraries)
saga_fixture = tests/patterns/saga_fixture.c tests/patterns/saga_fixture.h
tests_patterns_test_saga_steering_SOURCES = tests/patterns/test_saga_steering.c $(saga_fixture)
tests_patterns_test_saga_steering_LDADD = $(patterns_libraries)
tests_patterns_test_saga_waits_SOURCES = tests/patterns/test_saga_waits.c $(saga_fixture)
tests_patterns_test_saga_waits_LDADD = $(patterns_libraries)
tests_patterns_test_saga_waits_crash_SOURCES = tests/patterns/test_saga_waits_crash.c $(saga_fixture)
tests_patterns_test_saga_waits_crash_LDADD = $(patterns_libraries)
