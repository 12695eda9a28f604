# The simulator. The files that know a slot's geometry and a history's length are built again, smaller.
EXTRA_LTLIBRARIES += tests/sim/libsim.la
tests_sim_libsim_la_SOURCES = \
	tests/sim/actors.c tests/sim/actors.h \
	tests/sim/chance.c \
	tests/sim/errands.c tests/sim/errands.h \
	tests/sim/explore.c tests/sim/explore.h \
	tests/sim/fake_disk.c \
	tests/sim/fake_driver.c \
	tests/sim/fake_map.c tests/sim/fake_map.h \
	tests/sim/fake_registry.c \
	tests/sim/fake_server.c tests/sim/fake_server.h \
	tests/sim/fibers.c \
	tests/sim/heap.c \
	tests/sim/lock_servers.c tests/sim/lock_servers.h \
	tests/sim/members.c tests/sim/members.h \
	tests/sim/oracle.c \
	tests/sim/scenario.c \
	tests/sim/sim.h \
	tm/store/directory/block.c tm/store/directory/slot_read.c tm/store/directory/slot_write.c \
	tm/store/history.c tm/recovery/garbage.c
tests_sim_libsim_la_CPPFLAGS = $(AM_CPPFLAGS) -DBLOCK_BYTES=256 -DFIRST_PAIR_COUNT=8 -DSPANS_KEPT=1

# Naming the smaller functions as undefined makes the linker take them first.
sim_libraries = tests/sim/libsim.la libprotocol.la libcore.la
sim_flags = $(AM_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free \
	-Wl,-u,slot_read,-u,slot_compose,-u,history_add,-u,collect_garbage

serverless_tests += tests/sim/test_deadlocks tests/sim/test_simulation
test_tools += tests/sim/simulate
tests_sim_simulate_LDADD = $(sim_libraries)
tests_sim_simulate_LDFLAGS = $(sim_flags)
tests_sim_test_deadlocks_LDADD = $(sim_libraries) $(CMOCKA_LIBS)
tests_sim_test_deadlocks_LDFLAGS = $(sim_flags) -Wl,--wrap=loader_driver
tests_sim_test_simulation_LDADD = $(sim_libraries) $(CMOCKA_LIBS)
tests_sim_test_simulation_LDFLAGS = $(sim_flags)

# For scripts/plant-bugs: the simulator, with the source file $(PLANTED) in place of its original.
.PHONY: tests/sim/planted
tests/sim/planted: tests/sim/simulate
	$(COMPILE) $(tests_sim_libsim_la_CPPFLAGS) -w -DNDEBUG -c -o $@.o $(PLANTED)
	$(LINK) $(sim_flags) $@.o tests/sim/simulate.o $(sim_libraries)

.PHONY: tests/sim/planted_deadlocks
tests/sim/planted_deadlocks: tests/sim/test_deadlocks
	$(COMPILE) -w -DNDEBUG -c -o $@.o $(PLANTED)
	$(LINK) $(tests_sim_test_deadlocks_LDFLAGS) $@.o tests/sim/test_deadlocks.o $(tests_sim_test_deadlocks_LDADD)
