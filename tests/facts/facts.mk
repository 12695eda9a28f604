# The odd behaviours of the servers and their client libraries, each provoked to see that the driver copes.
server_tests += tests/facts/test_facts
tests_facts_test_facts_SOURCES = \
	tests/facts/facts.c tests/facts/facts.h \
	tests/facts/impostor.c tests/facts/impostor.h \
	tests/facts/late_prepare.c \
	tests/facts/libpq.c \
	tests/facts/limits.c \
	tests/facts/mysql_branch.c \
	tests/facts/mysql_client.c \
	tests/facts/mysql_finish.c \
	tests/facts/postgresql_branch.c \
	tests/facts/postgresql_finish.c \
	tests/facts/test_facts.c \
	$(monitor_sources) $(opening_sources)

server_tests += tests/facts/test_pooler
tests_facts_test_pooler_SOURCES = \
	tests/facts/facts.c tests/facts/facts.h \
	tests/facts/impostor.c tests/facts/impostor.h \
	tests/facts/test_pooler.c \
	$(monitor_sources) $(opening_sources)
