libcore_la_SOURCES = \
	xa/base/array.c xa/base/array.h \
	xa/base/backoff.h \
	xa/base/base64.c xa/base/base64.h \
	xa/base/buffer.c xa/base/buffer.h \
	xa/base/duration.c xa/base/duration.h \
	xa/base/fault.c xa/base/fault.h \
	xa/base/macros.h \
	xa/base/unwind.c xa/base/unwind.h \
	xa/base/words.c xa/base/words.h \
	xa/driver.h \
	xa/diagnostics.h \
	xa/password.c xa/password.h \
	xa/rm.c xa/rm.h \
	xa/rows.c xa/rows.h \
	xa/url.c xa/url.h \
	xa/waits.h \
	xa/work.h \
	xa/xid.c xa/xid.h

libos_la_SOURCES = xa/base/os.c xa/base/os.h
