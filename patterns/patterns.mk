# libtroth-patterns, which reaches tm/ only through its public API.
lib_LTLIBRARIES += libtroth-patterns.la
troth_HEADERS += patterns/troth/message.h patterns/troth/patterns.h patterns/troth/saga.h
pkgconfig_DATA += patterns/troth-patterns.pc
libtroth_patterns_la_SOURCES = \
	patterns/api.h \
	patterns/commit.c patterns/commit.h \
	patterns/content.c patterns/content.h \
	patterns/database.c patterns/database.h \
	patterns/destination.h \
	patterns/id.c patterns/id.h \
	patterns/post.h \
	patterns/queue.c patterns/queue.h \
	patterns/retries.c patterns/retries.h \
	patterns/saga/drive.c \
	patterns/saga/engine.c patterns/saga/engine.h \
	patterns/saga/http_step.c \
	patterns/saga/inspect.c \
	patterns/saga/operator.c patterns/saga/operator.h \
	patterns/saga/plan.c patterns/saga/plan.h \
	patterns/saga/request.c patterns/saga/request.h \
	patterns/saga/run_id.c patterns/saga/run_id.h \
	patterns/saga/runs.c patterns/saga/runs.h \
	patterns/saga/signal.c \
	patterns/saga/steer.c \
	patterns/saga/step.c patterns/saga/step.h \
	patterns/saga/waits.c patterns/saga/waits.h \
	patterns/schema.c patterns/schema.h
libtroth_patterns_la_LIBADD = libtroth.la libsql.la liberror.la libcore.la libos.la $(XXHASH_LIBS)
libtroth_patterns_la_LDFLAGS = $(shared_flags) $(exports)patterns/libtroth-patterns.map
EXTRA_libtroth_patterns_la_DEPENDENCIES = patterns/libtroth-patterns.map
if BUILD_CURL
libtroth_patterns_la_SOURCES += patterns/excerpt.c patterns/excerpt.h patterns/post.c \
	xa/base/transfer.c xa/base/transfer.h
libtroth_patterns_la_LIBADD += $(CURL_LIBS)
else
libtroth_patterns_la_SOURCES += patterns/no_post.c
endif
