# The outbox and its relay.
troth_HEADERS += patterns/troth/outbox.h
if BUILD_PQ
troth_HEADERS += patterns/troth/outbox_pq.h
endif
if BUILD_MYSQL
troth_HEADERS += patterns/troth/outbox_mysql.h
endif
libtroth_patterns_la_SOURCES += \
	patterns/outbox/http.c \
	patterns/outbox/operator.c \
	patterns/outbox/relay.c \
	patterns/outbox/round.h patterns/outbox/round_read.c patterns/outbox/round_record.c \
	patterns/outbox/send.c patterns/outbox/send.h \
	patterns/outbox/staged.c patterns/outbox/staged.h \
	patterns/outbox/tables.c patterns/outbox/tables.h
