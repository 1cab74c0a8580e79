# conda-forge's compiler adds its own folder as an RPATH, which must not reach users.
function(glowplug_strip_rpath target)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DFILE=$<TARGET_FILE:${target}>" -P "${PROJECT_SOURCE_DIR}/cmake/StripRpath.cmake")
endfunction()

# A library that is loaded into other people's programs: it needs libc alone and exports only what it marks.
function(glowplug_add_probe target)
  add_library(${target} MODULE ${ARGN})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_compile_options(${target} PRIVATE -O2 -fvisibility=hidden
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
  target_link_options(${target} PRIVATE -nodefaultlibs -s)
  target_link_libraries(${target} PRIVATE c gcc dl pthread)
  glowplug_strip_rpath(${target})
endfunction()

# Defines `extern "C" const char SYMBOL[], SYMBOL_end[]` in `target`, with the bytes of a file or of a built library.
function(glowplug_embed target symbol source)
  set(path "${source}")
  if(TARGET "${source}")
    set(path "$<TARGET_FILE:${source}>")
  endif()
  set(assembly "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c")
  add_custom_command(OUTPUT "${assembly}" DEPENDS "${source}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DSYMBOL=${symbol}" "-DFILE=${path}" "-DOUTPUT=${assembly}"
            -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake")
  target_sources(${target} PRIVATE "${assembly}")
  set_source_files_properties("${assembly}" PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
