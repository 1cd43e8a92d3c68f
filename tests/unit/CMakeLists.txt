find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_compile_options(unit_tests PRIVATE -O1)
target_link_libraries(unit_tests PRIVATE ebbline-analysis ebbline-collector GTest::gtest_main)

add_subdirectory(../fuzz fuzz)
find_package(MPI QUIET)

# The end-to-end tests build these themselves, with several sets of flags. This target, which is
# never built, gives clang-tidy their compile commands.
file(GLOB programs CONFIGURE_DEPENDS ../programs/*.cc ../stand_ins/*.cc)
add_library(test_programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_include_directories(test_programs PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(test_programs SYSTEM PRIVATE ${EBBLINE_CUDA_HEADERS} ${jdk_headers}
                           ${jdk_headers}/linux ${MPI_CXX_INCLUDE_DIRS})
