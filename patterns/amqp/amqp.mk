# RabbitMQ and the inbox.
troth_HEADERS += patterns/troth/inbox.h patterns/troth/inbox_admin.h
libtroth_patterns_la_SOURCES += \
	patterns/amqp/topology.h \
	patterns/inbox/diagnose.c \
	patterns/inbox/drops.c patterns/inbox/drops.h \
	patterns/inbox/letter.c patterns/inbox/letter.h \
	patterns/inbox/order.c patterns/inbox/order.h \
	patterns/inbox/receipts.c patterns/inbox/receipts.h
if BUILD_AMQP
libtroth_patterns_la_SOURCES += \
	patterns/amqp/address.c patterns/amqp/address.h \
	patterns/amqp/browser.c patterns/amqp/browser.h \
	patterns/amqp/consumer.c patterns/amqp/consumer.h \
	patterns/amqp/dead_letters.c patterns/amqp/dead_letters.h \
	patterns/amqp/library.h \
	patterns/amqp/link.c patterns/amqp/link.h \
	patterns/amqp/properties.c patterns/amqp/properties.h \
	patterns/amqp/publisher.c \
	patterns/amqp/topology.c \
	patterns/inbox/arrival.c patterns/inbox/arrival.h \
	patterns/inbox/backup.c \
	patterns/inbox/handle.c \
	patterns/inbox/intake.c patterns/inbox/intake.h \
	patterns/inbox/lanes.c patterns/inbox/lanes.h \
	patterns/inbox/next.c \
	patterns/inbox/inbox.c patterns/inbox/inbox.h \
	patterns/inbox/operator.c \
	patterns/inbox/queues.c patterns/inbox/queues.h \
	patterns/inbox/summary.c \
	patterns/inbox/survey.c patterns/inbox/survey.h \
	xa/base/wire.c xa/base/wire.h
libtroth_patterns_la_LIBADD += $(AMQP_LIBS)
else
libtroth_patterns_la_SOURCES += patterns/amqp/no_amqp.c
endif
