# What a long-running service uses: the pool, cancelling, tracing, C++, and the example that is one.
server_tests += tests/service/test_cancel tests/service/test_cpp tests/service/test_pool tests/service/test_trace \
	tests/service/test_wallet
tests_service_test_cpp_SOURCES = tests/service/test_cpp.cc
# A program that links a sanitized library needs the same flags.
tests_service_test_cpp_CXXFLAGS = -std=c++17 -pthread -Wall -Wextra -Wconversion -Wshadow $(CFLAGS) -DBUILD_FLAGS='"$(CFLAGS)"'
EXTRA_DIST += examples/CMakeLists.txt examples/transfer_pqxx.cc
