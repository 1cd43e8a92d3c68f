add_library(pool_traces STATIC trace.cc)
target_link_libraries(pool_traces PUBLIC ebbline::pool)
add_executable(pool_replay replay.cc)
target_link_libraries(pool_replay PRIVATE pool_traces)

find_package(Threads REQUIRED)
add_executable(pool_pairs pairs.cc vma.cc)
target_link_libraries(pool_pairs PRIVATE pool_traces Threads::Threads)
# Give its folder's prefix in CMAKE_PREFIX_PATH. Without it, the peer is malloc.
find_path(vma_headers vk_mem_alloc.h PATH_SUFFIXES vma)
if(vma_headers)
  target_include_directories(pool_pairs SYSTEM PRIVATE ${vma_headers})
endif()
