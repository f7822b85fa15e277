# xpusim sdk sdk
# cmake -B build -DCMAKE_PREFIX_PATH="$PWD/sdk" -DCMAKE_BUILD_TYPE=Debug
# cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.16)
project(examples CXX)

find_package(xpusim 0.1 REQUIRED)
enable_testing()

foreach(example edges train)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE xpusim::xpuapi)
  # An error finding makes the program exit 1, so the test fails on a misuse of the device too.
  add_test(NAME ${example} COMMAND ${example})
endforeach()
