# The outbox and its relay, with their tests.
troth_HEADERS += patterns/troth/outbox.h patterns/troth/outbox_mysql.h patterns/troth/outbox_pq.h
libtroth_patterns_la_SOURCES += \
	patterns/outbox/http.c \
	patterns/outbox/operator.c \
	patterns/outbox/relay.c \
	patterns/outbox/round.h patterns/outbox/round_read.c patterns/outbox/round_record.c \
	patterns/outbox/send.c patterns/outbox/send.h \
	patterns/outbox/staged.c patterns/outbox/staged.h \
	patterns/outbox/tables.c patterns/outbox/tables.h

if BUILD_PQ
if BUILD_MYSQL
if BUILD_CURL
if BUILD_HTTP
check_PROGRAMS += tests/patterns/test_outbox
endif
endif
endif
endif
tests_patterns_test_outbox_LDADD = libtroth-patterns.la tests/support/libendpoint.la $(bank_libraries)
tests_patterns_test_outbox_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
