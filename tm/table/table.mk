libsystem_la_SOURCES += \
	tm/table/clerk.c tm/table/clerk.h \
	tm/table/flavour.c tm/table/flavour.h \
	tm/table/origin.c tm/table/origin.h \
	tm/table/script.c tm/table/script.h \
	tm/table/table.c tm/table/table.h \
	tm/table/write.c tm/table/write.h
