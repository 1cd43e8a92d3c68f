include_guard(GLOBAL)

# The pool needs no library. A back end whose headers are missing says so when it is asked for.
find_path(pool_vulkan_headers vulkan/vulkan_core.h)
find_path(pool_opencl_headers CL/cl.h)

# The tests build it again, under sanitizers.
function(ebbline_add_pool target kind)
  set(folder ${PROJECT_SOURCE_DIR}/src/pool)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc ${folder}/backends/*.cc)
  add_library(${target} ${kind} ${sources})
  foreach(api vulkan opencl)
    if(pool_${api}_headers)
      string(TOUPPER ${api} name)
      target_include_directories(${target} SYSTEM PRIVATE ${pool_${api}_headers})
      target_compile_definitions(${target} PRIVATE EBBLINE_POOL_HAS_${name})
    endif()
  endforeach()
  target_compile_definitions(${target} PRIVATE CL_TARGET_OPENCL_VERSION=120 VK_NO_PROTOTYPES)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src
                             PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # Packing a record's fields into vectors makes the next load of each wait.
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()
