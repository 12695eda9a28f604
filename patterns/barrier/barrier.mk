# The barrier and HTTP calls, with their tests.
libtroth_patterns_la_SOURCES += patterns/no_post.c
troth_HEADERS += patterns/troth/barrier.h
libtroth_patterns_la_SOURCES += patterns/barrier/barrier.c patterns/barrier/rows.c patterns/barrier/rows.h
