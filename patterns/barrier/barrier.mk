# The barrier and HTTP calls, with their tests.
troth_HEADERS += patterns/troth/barrier.h
libtroth_patterns_la_SOURCES += patterns/barrier/barrier.c patterns/barrier/rows.c patterns/barrier/rows.h
if BUILD_CURL
libtroth_patterns_la_SOURCES += patterns/post.c xa/base/curl_sockets.c xa/base/curl_sockets.h
libtroth_patterns_la_LIBADD += $(CURL_LIBS)
else
libtroth_patterns_la_SOURCES += patterns/no_post.c
endif

if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/patterns/test_barrier
if BUILD_CURL
if BUILD_HTTP
check_PROGRAMS += tests/patterns/test_http
endif
endif
endif
endif
tests_patterns_test_barrier_LDADD = libtroth-patterns.la $(bank_libraries)
tests_patterns_test_barrier_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
tests_patterns_test_http_LDADD = libtroth-patterns.la tests/support/libendpoint.la $(bank_libraries)
