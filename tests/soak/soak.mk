# The bank soak on real servers. scripts/soak runs it for longer.
if BUILD_PQ
if BUILD_MYSQL
if BUILD_ETCD
check_PROGRAMS += tests/soak/test_soak
endif
endif
endif
tests_soak_test_soak_SOURCES = \
	tests/soak/audit.c \
	tests/soak/nemesis.c \
	tests/soak/soak.h \
	tests/soak/test_soak.c \
	tests/soak/ways.c \
	tests/soak/worker.c
tests_soak_test_soak_LDADD = $(stores_libraries)
