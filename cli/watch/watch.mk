troth_SOURCES += cli/watch/watch.c
