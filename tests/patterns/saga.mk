# Tests of the saga engine, and its examples.
if BUILD_PQ
if BUILD_MYSQL
noinst_PROGRAMS += examples/shop
check_PROGRAMS += tests/patterns/test_saga tests/patterns/test_saga_crash
endif
endif
shop_steps = examples/order_saga.c examples/order_tcc.c examples/shop.h examples/shop_steps.c
examples_shop_SOURCES = examples/shop.c $(shop_steps)
examples_shop_LDADD = libtroth-patterns.la libtroth.la
tests_patterns_test_saga_LDADD = libtroth-patterns.la $(bank_libraries)
tests_patterns_test_saga_crash_SOURCES = tests/patterns/test_saga_crash.c $(shop_steps)
tests_patterns_test_saga_crash_LDADD = libtroth-patterns.la $(bank_libraries)
tests_patterns_test_saga_crash_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
