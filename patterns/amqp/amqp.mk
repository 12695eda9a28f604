# RabbitMQ and the inbox, with their tests.
troth_HEADERS += patterns/troth/inbox.h

if BUILD_AMQP
check_LTLIBRARIES += tests/messages/libbroker.la
endif
tests_messages_libbroker_la_SOURCES = tests/messages/broker.c tests/messages/broker.h
tests_messages_libbroker_la_LIBADD = $(AMQP_LIBS)
