# The manual's code, commands, links and reference.
server_tests += tests/manual/test_walkthroughs

tests_manual_test_walkthroughs_SOURCES = \
	tests/manual/page.c tests/manual/page.h \
	tests/manual/reader.c tests/manual/reader.h \
	tests/manual/test_walkthroughs.c
EXTRA_DIST += tests/manual/prologue.sh
