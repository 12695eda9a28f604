# The barrier.
troth_HEADERS += patterns/troth/barrier.h
libtroth_patterns_la_SOURCES += \
	patterns/barrier/barrier.c \
	patterns/barrier/check_back.h \
	patterns/barrier/phase.h \
	patterns/barrier/prune.c patterns/barrier/prune.h \
	patterns/barrier/renames.c patterns/barrier/renames.h \
	patterns/barrier/rows.c patterns/barrier/rows.h \
	patterns/barrier/tables.c patterns/barrier/tables.h
