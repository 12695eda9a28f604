# The barrier and HTTP calls, with their tests.
libtroth_patterns_la_SOURCES += patterns/no_post.c
