# `make check` runs these, which need only cmocka. scripts/test runs them too.
serverless_tests =
# Only scripts/test builds and runs these, so they may count on every optional part.
server_tests =
# Programs that tests and scripts run.
test_tools =

if BUILD_CMOCKA
TESTS = $(serverless_tests)
else
check-local:
	@echo 'The tests need cmocka; install libcmocka-dev and run configure again.' >&2; exit 1
endif
check_PROGRAMS = $(TESTS)
EXTRA_PROGRAMS = $(server_tests) $(test_tools)
EXTRA_LTLIBRARIES =
MOSTLYCLEANFILES += $(EXTRA_PROGRAMS) $(EXTRA_LTLIBRARIES)
EXTRA_DIST += tests/.clang-tidy tests/release/transfer.c tests/seconds.txt

# Unless it says otherwise, a test links the libraries as a user would.
LDADD = $(bank_libraries)

include tests/bench/bench.mk
include tests/cli/cli.mk
include tests/deadlocks/deadlocks.mk
include tests/etcd/etcd.mk
include tests/facts/facts.mk
include tests/faults/faults.mk
include tests/formats/formats.mk
include tests/fuzz/fuzz.mk
include tests/integration/drivers.mk
include tests/integration/integration.mk
include tests/manual/manual.mk
include tests/merge/merge.mk
include tests/messages/messages.mk
include tests/monitors/monitors.mk
include tests/mysql/mysql.mk
include tests/odbc/odbc.mk
include tests/patterns/patterns.mk
include tests/service/service.mk
include tests/sim/sim.mk
include tests/soak/soak.mk
include tests/stores/stores.mk
include tests/support/support.mk
include tests/table/table.mk
include tests/standard/standard.mk
include tests/unit/unit.mk
include tests/vendors/vendors.mk
