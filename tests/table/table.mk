# The registry that is two tables, on real servers. It links the internals, and the drivers as a user would.
server_tests += tests/table/test_table
tests_table_test_table_SOURCES = tests/table/test_table.c tests/table/fixture.c tests/table/fixture.h
tests_table_test_table_LDADD = tests/faults/libfaults.la tests/support/libbank.la $(unit_libraries) \
	libtroth-pq.la libtroth-mysql.la $(PQ_LIBS) $(MYSQL_LIBS)
