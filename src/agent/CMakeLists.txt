file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(ebbline-agent SHARED ${sources})

set(glue runtimes/python/glue.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${glue})
file(READ ${glue} glue_source)
file(CONFIGURE OUTPUT generated/glue_source.h @ONLY
     CONTENT "inline constexpr const char* kGlueSource = R\"glue(@glue_source@)glue\";\n")

# dwarf.h gives constants only. A cross compiler must not see the other headers beside it.
find_file(dwarf_header dwarf.h PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
configure_file(${dwarf_header} generated/dwarf.h COPYONLY)

target_include_directories(ebbline-agent PRIVATE ..)
target_include_directories(ebbline-agent SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
# The hooks are optimised in every build type. Unwind tables let a job's bad_alloc pass through.
target_compile_options(ebbline-agent PRIVATE -O2 -fno-exceptions -fno-rtti -fno-plt -fno-builtin-malloc
                       -fno-builtin-free -fasynchronous-unwind-tables -U_GLIBCXX_ASSERTIONS)
# No C++ runtime, since a job may bring its own. Lazy binding would enter the loader from a hook.
target_link_options(ebbline-agent PRIVATE -nodefaultlibs LINKER:-z,now,-z,defs,-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(ebbline-agent PRIVATE c gcc)
include(CheckIPOSupported)
check_ipo_supported(RESULT has_lto)
set_target_properties(ebbline-agent PROPERTIES
  INTERPROCEDURAL_OPTIMIZATION ${has_lto}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${EBBLINE_PRIVATE_LIBDIR})
