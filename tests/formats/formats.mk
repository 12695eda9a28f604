# Samples of each stored format, which every later release must open.
server_tests += tests/formats/test_formats
tests_formats_test_formats_SOURCES = \
	tests/formats/decisions.c \
	tests/formats/formats.h \
	tests/formats/messages.c \
	tests/formats/monitors.c \
	tests/formats/sagas.c \
	tests/formats/flows.c \
	tests/formats/sample.c \
	tests/formats/test_formats.c \
	$(monitor_sources)
tests_formats_test_formats_LDADD = \
	libtroth-patterns.la tests/messages/libbroker.la tests/support/libendpoint.la $(stores_libraries) \
	tests/support/libinternals.la
EXTRA_DIST += tests/formats/capture.sh tests/formats/samples
