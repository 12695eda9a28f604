# The manual's code, commands, links and reference.
server_tests += tests/manual/test_reference tests/manual/test_walkthroughs

tests_manual_test_reference_SOURCES = tests/manual/test_reference.c tests/manual/page.c tests/manual/page.h
tests_manual_test_reference_LDADD = tests/support/libtesting.la libtroth.la
tests_manual_test_walkthroughs_SOURCES = \
	tests/manual/page.c tests/manual/page.h \
	tests/manual/reader.c tests/manual/reader.h \
	tests/manual/test_walkthroughs.c
EXTRA_DIST += tests/manual/prologue.sh
