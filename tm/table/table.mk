libsystem_la_SOURCES += tm/table/table.h
