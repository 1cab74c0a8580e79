cmake_minimum_required(VERSION 3.25)
include(cmake/Toolchain.cmake)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(glowplug VERSION ${version} LANGUAGES C CXX)

option(GLOWPLUG_TESTS "Build the C++ tests" OFF)
option(GLOWPLUG_SANITIZE "Build with ASan and UBSan" OFF)
option(GLOWPLUG_BATCHES "Compile files in batches, bar those that are edited later" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The time goes in system calls and in libraries that come compiled, so -O2 would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)

include(cmake/Libraries.cmake)
include(cmake/Targets.cmake)
include(cmake/Protocol.cmake)

# Everything but the command line and the probes, so that the tests can link it.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(cli|probe)/")
add_library(glowplug_core STATIC ${core_sources} "${GLOWPLUG_GENERATED}/protocol/messages.cpp")
glowplug_batch(glowplug_core ${core_sources})
target_include_directories(glowplug_core PUBLIC src "${GLOWPLUG_GENERATED}")
target_link_libraries(glowplug_core PUBLIC glowplug_libraries)
target_compile_definitions(glowplug_core PUBLIC GLOWPLUG_VERSION="${PROJECT_VERSION}")
target_precompile_headers(glowplug_core PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <optional> <set> <string> <vector>
  <fmt/format.h> <nlohmann/json.hpp>)
if(GLOWPLUG_SANITIZE)
  target_compile_options(glowplug_core PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all)
  # UBSan's messages take a quarter of the build's time. With a trap in their place, ASan shows the stack.
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(glowplug_core PUBLIC -fsanitize-trap=undefined)
  endif()
  target_link_options(glowplug_core PUBLIC -fsanitize=address,undefined)
endif()

# Each probe's folder builds its library and embeds it in glowplug_core.
file(GLOB probes CONFIGURE_DEPENDS src/probe/*/Probe.cmake)
foreach(probe ${probes})
  include(${probe})
endforeach()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(glowplug ${cli_sources})
glowplug_batch(glowplug ${cli_sources})
target_link_libraries(glowplug PRIVATE glowplug_core)
target_link_options(glowplug PRIVATE -static-libstdc++ -static-libgcc -Wl,--build-id)
glowplug_embed(glowplug glowplug_bash_script "${PROJECT_SOURCE_DIR}/src/cli/shell/bash.sh")
glowplug_embed(glowplug glowplug_zsh_script "${PROJECT_SOURCE_DIR}/src/cli/shell/zsh.zsh")
glowplug_embed(glowplug glowplug_fish_script "${PROJECT_SOURCE_DIR}/src/cli/shell/fish.fish")
if(NOT GLOWPLUG_SANITIZE)
  glowplug_strip_rpath(glowplug)
endif()

add_custom_command(OUTPUT glowplug.1 DEPENDS glowplug COMMAND glowplug --man > glowplug.1)
add_custom_target(man_page ALL DEPENDS glowplug.1)

if(SKBUILD)
  install(TARGETS glowplug DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  install(FILES "${PROJECT_BINARY_DIR}/glowplug.1" DESTINATION "${SKBUILD_DATA_DIR}/share/man/man1")
else()
  install(TARGETS glowplug)
  install(FILES "${PROJECT_BINARY_DIR}/glowplug.1" DESTINATION share/man/man1)
  install(DIRECTORY python/glowplug/include python/glowplug/share DESTINATION .)
endif()

if(GLOWPLUG_TESTS)
  add_subdirectory(tests/unit)
endif()
