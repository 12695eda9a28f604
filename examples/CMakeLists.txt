# Builds the C++ example against an installed Troth: cmake -S examples -B /tmp/examples && make -C /tmp/examples
cmake_minimum_required(VERSION 3.16)
project(troth_examples CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(Troth 1.0 REQUIRED COMPONENTS pq)
find_package(PkgConfig REQUIRED)
pkg_check_modules(pqxx REQUIRED IMPORTED_TARGET libpqxx)

add_executable(transfer_pqxx transfer_pqxx.cc)
target_link_libraries(transfer_pqxx Troth::pq PkgConfig::pqxx)
