# The barrier.
troth_HEADERS += patterns/troth/barrier.h
libtroth_patterns_la_SOURCES += \
	patterns/barrier/barrier.c \
	patterns/barrier/phase.h \
	patterns/barrier/rows.c patterns/barrier/rows.h
