# Defines ebbline::pool. It finds its files from here, so the tree may be moved, as pip does.
get_filename_component(_ebbline_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET ebbline::pool)
  add_library(ebbline::pool SHARED IMPORTED)
  set_target_properties(ebbline::pool PROPERTIES
    IMPORTED_LOCATION "${_ebbline_prefix}/lib/libebbline-pool.so"
    IMPORTED_SONAME libebbline-pool.so
    INTERFACE_INCLUDE_DIRECTORIES "${_ebbline_prefix}/include")
endif()
unset(_ebbline_prefix)
