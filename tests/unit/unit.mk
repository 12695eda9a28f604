# Tests that need no server. Each sets its _LDADD to $(unit_libraries).
