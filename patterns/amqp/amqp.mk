# RabbitMQ and the inbox, with their tests.
troth_HEADERS += patterns/troth/inbox.h
libtroth_patterns_la_SOURCES += \
	patterns/amqp/consumer.h \
	patterns/inbox/handle.c \
	patterns/inbox/inbox.c patterns/inbox/inbox.h \
	patterns/inbox/letter.c patterns/inbox/letter.h \
	patterns/inbox/receipts.c patterns/inbox/receipts.h
if BUILD_AMQP
libtroth_patterns_la_SOURCES += \
	patterns/amqp/address.c patterns/amqp/address.h \
	patterns/amqp/consumer.c \
	patterns/amqp/library.h \
	patterns/amqp/link.c patterns/amqp/link.h \
	patterns/amqp/properties.c patterns/amqp/properties.h \
	patterns/amqp/publisher.c \
	patterns/amqp/topology.c \
	patterns/amqp/watchdog.c patterns/amqp/watchdog.h
libtroth_patterns_la_LIBADD += $(AMQP_LIBS)
else
libtroth_patterns_la_SOURCES += patterns/amqp/no_amqp.c
endif

if BUILD_AMQP
check_LTLIBRARIES += tests/messages/libbroker.la
check_PROGRAMS += tests/patterns/test_amqp
if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/patterns/test_inbox
endif
endif
endif
tests_messages_libbroker_la_SOURCES = tests/messages/broker.c tests/messages/broker.h
tests_messages_libbroker_la_LIBADD = $(AMQP_LIBS)
# The library does not export a destination, so its test has objects of its own.
tests_patterns_test_amqp_SOURCES = tests/patterns/test_amqp.c patterns/failure.c \
	patterns/amqp/address.c patterns/amqp/link.c patterns/amqp/properties.c patterns/amqp/publisher.c \
	patterns/amqp/watchdog.c
tests_patterns_test_amqp_CFLAGS = $(AM_CFLAGS)
tests_patterns_test_amqp_LDADD = tests/messages/libbroker.la tests/support/libtesting.la libcore.la libos.la
tests_patterns_test_inbox_LDADD = libtroth-patterns.la tests/messages/libbroker.la $(bank_libraries)
tests_patterns_test_inbox_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
