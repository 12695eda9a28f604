troth_SOURCES += \
	cli/watch/child.c cli/watch/child.h \
	cli/watch/hook.c cli/watch/hook.h \
	cli/watch/http.h \
	cli/watch/metrics.c \
	cli/watch/monitor.c cli/watch/monitor.h \
	cli/watch/page.c \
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
systemdunit_DATA = contrib/troth-relay.service contrib/troth-watch.service
EXTRA_DIST += contrib/troth.service.in
CLEANFILES = $(systemdunit_DATA)
write_unit = $(MKDIR_P) contrib && sed -e 's|@bindir[@]|$(bindir)|' -e "s|@command[@]|$$command|g" \
	-e "s|@options[@]|$$options|" -e "s|@purpose[@]|$$purpose|" $(srcdir)/contrib/troth.service.in >$@
contrib/troth-relay.service: contrib/troth.service.in Makefile
	$(AM_V_GEN)command=relay options=TROTH_RELAY_OPTIONS purpose='outbox relay'; $(write_unit)
contrib/troth-watch.service: contrib/troth.service.in Makefile
	$(AM_V_GEN)command=watch options=TROTH_WATCH_OPTIONS purpose='transaction recovery and monitoring'; $(write_unit)
