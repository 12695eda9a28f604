libsystem_la_SOURCES += \
	tm/store/sql/connection.c tm/store/sql/connection.h \
	tm/store/sql/origin.c tm/store/sql/origin.h \
	tm/store/sql/table.c tm/store/sql/table.h \
	tm/store/sql/write.c tm/store/sql/write.h
