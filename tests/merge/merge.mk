# Merged batches and queues, on real servers.
server_tests += tests/merge/test_merging tests/merge/test_queue tests/merge/test_serial_order
serverless_tests += tests/merge/test_lanes tests/merge/test_scope
tests_merge_test_lanes_LDADD = $(unit_libraries)
tests_merge_test_merging_LDADD = $(bank_libraries) tests/support/libinternals.la
tests_merge_test_merging_SOURCES = tests/merge/burst.c tests/merge/burst.h tests/merge/test_merging.c
tests_merge_test_queue_SOURCES = tests/merge/burst.c tests/merge/burst.h tests/merge/test_queue.c
tests_merge_test_scope_LDADD = $(unit_libraries)
tests_merge_test_serial_order_LDADD = $(stores_libraries)
