# libFuzzer targets. Only scripts/fuzz builds them, with clang.
fuzz_targets = tests/fuzz/fuzz_config tests/fuzz/fuzz_log tests/fuzz/fuzz_xid
EXTRA_PROGRAMS += $(fuzz_targets)
EXTRA_DIST += tests/fuzz/fuzz_config.dict

fuzz_libraries = libprotocol.la libsystem.la libcore.la libos.la
fuzz_flags = $(AM_LDFLAGS) -fsanitize=fuzzer

tests_fuzz_fuzz_config_SOURCES = tests/fuzz/fuzz_config.c tests/fuzz/fuzz.h drivers/mysql/address.c
tests_fuzz_fuzz_config_CPPFLAGS = $(AM_CPPFLAGS)
tests_fuzz_fuzz_config_LDADD = $(fuzz_libraries) $(MYSQL_LIBS)
tests_fuzz_fuzz_config_LDFLAGS = $(fuzz_flags)

# With small blocks, a short input fills several.
tests_fuzz_fuzz_log_SOURCES = tests/fuzz/fuzz_log.c tests/fuzz/fuzz.h tm/store/directory/block.c tm/store/directory/slot_read.c
tests_fuzz_fuzz_log_CPPFLAGS = $(AM_CPPFLAGS) -DBLOCK_BYTES=256 -DFIRST_PAIR_COUNT=8
tests_fuzz_fuzz_log_LDADD = $(fuzz_libraries)
tests_fuzz_fuzz_log_LDFLAGS = $(fuzz_flags)

tests_fuzz_fuzz_xid_SOURCES = tests/fuzz/fuzz_xid.c tests/fuzz/fuzz.h
tests_fuzz_fuzz_xid_LDADD = $(fuzz_libraries)
tests_fuzz_fuzz_xid_LDFLAGS = $(fuzz_flags)
