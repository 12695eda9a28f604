# The examples of the outbox and the inbox, the commands' tests, and the chaos test.
if BUILD_PQ
if BUILD_MYSQL
if BUILD_AMQP
noinst_PROGRAMS += examples/choreography examples/outbox_receive examples/outbox_send
check_PROGRAMS += tests/messages/test_chaos tests/messages/test_command
endif
endif
endif
examples_choreography_LDADD = libtroth-patterns.la libtroth.la
examples_outbox_receive_LDADD = libtroth-patterns.la libtroth.la
examples_outbox_send_LDADD = libtroth-patterns.la libtroth.la
tests_messages_test_chaos_SOURCES = \
	tests/messages/chaos.h \
	tests/messages/chaos_actors.c \
	tests/messages/chaos_audit.c \
	tests/messages/test_chaos.c
message_libraries = libtroth-patterns.la tests/messages/libbroker.la $(bank_libraries)
tests_messages_test_chaos_LDADD = $(message_libraries)
tests_messages_test_command_LDADD = $(message_libraries)
