# The barrier and HTTP calls.
troth_HEADERS += patterns/troth/barrier.h
libtroth_patterns_la_SOURCES += patterns/barrier/barrier.c patterns/barrier/rows.c patterns/barrier/rows.h
if BUILD_CURL
libtroth_patterns_la_SOURCES += patterns/post.c xa/base/transfer.c xa/base/transfer.h
libtroth_patterns_la_LIBADD += $(CURL_LIBS)
else
libtroth_patterns_la_SOURCES += patterns/no_post.c
endif
