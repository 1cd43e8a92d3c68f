# With EBBLINE_FUZZ these are libFuzzer's targets, which `make fuzz` builds with Clang. Without it,
# each runs on seeded random input.
option(EBBLINE_FUZZ "Link the fuzz targets with libFuzzer" OFF)
add_library(fuzz_support STATIC support.cc)
target_link_libraries(fuzz_support PUBLIC ebbline-collector ebbline-report)
target_compile_definitions(fuzz_support PUBLIC EBBLINE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_library(fuzz_at_random OBJECT at_random.cc)
add_custom_target(fuzzers)
foreach(name recording segment lines sizes)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support $<IF:$<BOOL:${EBBLINE_FUZZ}>,-fsanitize=fuzzer,fuzz_at_random>)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
