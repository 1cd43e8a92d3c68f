# cmake -S examples/pool -B /tmp/examples -DCMAKE_PREFIX_PATH=WHERE_EBBLINE_IS_INSTALLED
cmake_minimum_required(VERSION 3.22)
project(pool_examples C CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(ebbline 0.1 REQUIRED)
add_executable(steps steps.c)
target_link_libraries(steps PRIVATE ebbline::pool)
add_executable(containers containers.cc)
target_link_libraries(containers PRIVATE ebbline::pool)
