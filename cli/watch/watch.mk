troth_SOURCES += \
	cli/watch/child.c cli/watch/child.h \
	cli/watch/hook.c cli/watch/hook.h \
	cli/watch/http.h \
	cli/watch/log.c cli/watch/log.h \
	cli/watch/metrics.c \
	cli/watch/monitor.c cli/watch/monitor.h \
	cli/watch/page.c \
	cli/watch/topics.c cli/watch/topics.h \
	cli/watch/watch.c
if BUILD_HTTP
troth_SOURCES += cli/watch/address.c cli/watch/address.h cli/watch/http.c
else
troth_SOURCES += cli/watch/no_http.c
endif
troth_LDADD += libcore.la libos.la $(HTTP_LIBS)
AM_CPPFLAGS += $(HTTP_CFLAGS)

dist_pkgdata_DATA = contrib/alerts.yml
systemdunitdir = $(prefix)/lib/systemd/system
systemdunit_DATA = contrib/troth-watch.service
EXTRA_DIST += contrib/troth-watch.service.in
CLEANFILES = contrib/troth-watch.service
contrib/troth-watch.service: contrib/troth-watch.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) contrib && sed 's|@bindir[@]|$(bindir)|' $< >$@

if BUILD_PQ
if BUILD_MYSQL
check_PROGRAMS += tests/cli/test_stats tests/cli/test_watch
endif
endif
