# The bank soak on real servers. scripts/soak runs it for longer.
server_tests += tests/soak/test_soak
tests_soak_test_soak_SOURCES = \
	tests/soak/audit.c \
	tests/soak/nemesis.c \
	tests/soak/soak.h \
	tests/soak/test_soak.c \
	tests/soak/ways.c \
	tests/soak/worker.c
tests_soak_test_soak_LDADD = $(stores_libraries)
