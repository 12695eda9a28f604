# Vendors' switches, COBOL and ECPG. Only these tests need Berkeley DB, cobc and ecpg.
server_tests += \
	tests/vendors/test_berkeley \
	tests/vendors/test_cobol \
	tests/vendors/test_ecpg \
	tests/vendors/test_ecpg_switches \
	tests/vendors/test_mock_vendor \
	tests/vendors/test_tx_codes
EXTRA_LTLIBRARIES += tests/vendors/mock.la

tests_vendors_mock_la_SOURCES = tests/vendors/mock.c tests/vendors/mock.h
tests_vendors_mock_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -rpath $(libdir)
EXTRA_tests_vendors_test_mock_vendor_DEPENDENCIES = tests/vendors/mock.la
EXTRA_tests_vendors_test_tx_codes_DEPENDENCIES = tests/vendors/mock.la
tests_vendors_test_berkeley_LDADD = $(bank_libraries) -ldb
EXTRA_tests_vendors_test_cobol_DEPENDENCIES = examples/transfer_cobol
tests_vendors_test_ecpg_SOURCES = tests/vendors/test_ecpg.c tests/vendors/embedded.h
tests_vendors_test_ecpg_LDADD = tests/vendors/embedded.o $(bank_libraries) -lecpg
EXTRA_tests_vendors_test_ecpg_DEPENDENCIES = examples/transfer_ecpg
tests_vendors_test_ecpg_switches_LDADD = tests/vendors/embedded.o $(peer_libraries) -lecpg

EXTRA_DIST += examples/transfer_cobol.cob examples/transfer_ecpg.pgc tests/vendors/embedded.pgc
MOSTLYCLEANFILES += examples/transfer_cobol examples/transfer_ecpg examples/*.ecpg.c tests/vendors/*.ecpg.c

# ecpg's output is not written for our warnings.
.pgc.o:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ecpg -o $*.ecpg.c $< && $(COMPILE) -w -c -o $@ $*.ecpg.c

.cob.o:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cobc -x -c -fstatic-call -I $(srcdir)/tm/cobol -o $@ $<

examples/transfer_cobol.o: $(dist_copybook_DATA)

examples/transfer_cobol: examples/transfer_cobol.o $(lib_LTLIBRARIES)
	$(AM_V_CCLD)$(LINK) examples/transfer_cobol.o $(both_drivers) -lcob

examples/transfer_ecpg: examples/transfer_ecpg.o $(lib_LTLIBRARIES)
	$(AM_V_CCLD)$(LINK) examples/transfer_ecpg.o $(both_drivers) -lecpg
