# The commands of the outbox and the inbox, the inbox's queues, the chaos test, and the booking example.
EXTRA_LTLIBRARIES += tests/messages/libbroker.la
server_tests += tests/messages/test_chaos tests/messages/test_command tests/messages/test_queues
server_tests += tests/messages/test_backup tests/messages/test_booking tests/messages/test_dead_letters
tests_messages_libbroker_la_SOURCES = tests/messages/broker.c tests/messages/broker.h
tests_messages_libbroker_la_LIBADD = $(AMQP_LIBS)
tests_messages_test_chaos_SOURCES = \
	tests/messages/chaos.h \
	tests/messages/chaos_actors.c \
	tests/messages/chaos_audit.c \
	tests/messages/test_chaos.c
message_libraries = libtroth-patterns.la tests/messages/libbroker.la $(bank_libraries)
tests_messages_test_chaos_LDADD = $(message_libraries)
tests_messages_test_command_LDADD = $(message_libraries)
tests_messages_test_queues_LDADD = $(message_libraries)
tests_messages_test_backup_LDADD = tests/support/libendpoint.la $(message_libraries)
tests_messages_test_dead_letters_LDADD = $(message_libraries)
tests_messages_test_booking_SOURCES = tests/messages/test_booking.c $(booking_steps)
tests_messages_test_booking_LDADD = $(message_libraries)
