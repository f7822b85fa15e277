# xpusim sdk sdk
# cmake -B build -DCMAKE_PREFIX_PATH="$PWD/sdk" -DCMAKE_BUILD_TYPE=Debug
# cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.16)
project(edges CXX)

find_package(xpusim 0.1 REQUIRED)
add_executable(edges edges.cc)
target_link_libraries(edges PRIVATE xpusim::xpuapi)

# An error finding makes the program exit 1, so the test fails on a misuse of the device too.
enable_testing()
add_test(NAME edges COMMAND edges)
