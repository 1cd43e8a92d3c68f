# Bundles web/ into ${page_source}, a C++ file. npm works on copies, so the source tree stays clean.
find_program(npm_program npm)
find_program(node_program NAMES node nodejs)
if(NOT npm_program OR NOT node_program)
  message(FATAL_ERROR "Missing: Node.js 12 and npm 7 or later, which bundle the HTML report. "
                      "On Debian or Ubuntu: apt-get install npm")
endif()

set(web ${PROJECT_SOURCE_DIR}/web)
file(GLOB web_sources CONFIGURE_DEPENDS ${web}/src/*)

# Further arguments go to `npm ci`.
function(install_page_packages folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/installed
    COMMAND ${CMAKE_COMMAND} -E copy ${web}/package.json ${web}/package-lock.json .
    COMMAND ${npm_program} ci --ignore-scripts --prefer-offline --no-audit --no-fund
            --no-update-notifier --loglevel=error ${ARGN}
    COMMAND ${CMAKE_COMMAND} -E touch installed
    DEPENDS ${web}/package.json ${web}/package-lock.json
    WORKING_DIRECTORY ${folder}
    COMMENT "Installing the packages in web/package-lock.json"
    VERBATIM)
endfunction()

set(copy_web_sources COMMAND ${CMAKE_COMMAND} -E rm -rf src
                     COMMAND ${CMAKE_COMMAND} -E copy_directory ${web}/src src
                     COMMAND ${CMAKE_COMMAND} -E copy ${web}/tsconfig.json ${web}/bundle.cjs .)

set(page_folder ${PROJECT_BINARY_DIR}/web)
set(page_source ${page_folder}/html_shell.cc)
install_page_packages(${page_folder} --omit=dev)
add_custom_command(
  OUTPUT ${page_source}
  ${copy_web_sources}
  COMMAND ${node_program} bundle.cjs ${page_source}
  DEPENDS ${page_folder}/installed ${web}/bundle.cjs ${web}/tsconfig.json ${web_sources}
  WORKING_DIRECTORY ${page_folder}
  COMMENT "Bundling the HTML report"
  VERBATIM)

# These two need Node.js 16, and are built only when asked for.
set(page_tools ${PROJECT_BINARY_DIR}/web-tools)
install_page_packages(${page_tools} --include=dev)
add_custom_target(lint-page
  ${copy_web_sources}
  COMMAND ${page_tools}/node_modules/.bin/tsc
  COMMAND ${CMAKE_COMMAND} -E chdir ${web} ${page_tools}/node_modules/.bin/biome check --error-on-warnings
  DEPENDS ${page_tools}/installed
  WORKING_DIRECTORY ${page_tools}
  VERBATIM)
add_custom_target(format-page
  COMMAND ${page_tools}/node_modules/.bin/biome check --write --linter-enabled=false
  DEPENDS ${page_tools}/installed
  WORKING_DIRECTORY ${web}
  VERBATIM)
