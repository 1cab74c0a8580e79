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

# With GLOWPLUG_BATCHES, compiles as one file each set of these sources whose names cannot clash. The sets are chosen
# once for a build folder. A file that is edited or added later is compiled alone, so that the next edit is quick.
function(glowplug_batch target)
  if(NOT GLOWPLUG_BATCHES)
    return()
  endif()
  set(chosen "${CMAKE_CURRENT_BINARY_DIR}/${target}_batches.txt")
  if(NOT EXISTS "${chosen}")
    find_program(Python_EXECUTABLE python3 REQUIRED)
    execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/batch_sources.py" ${ARGN}
      OUTPUT_VARIABLE lines COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE "${chosen}" "${lines}")
  endif()
  file(STRINGS "${chosen}" batches ENCODING UTF-8)
  set(number 0)
  foreach(batch IN LISTS batches)
    math(EXPR number "${number} + 1")
    string(REPLACE "\t" ";" batch "${batch}")
    foreach(source IN LISTS batch)
      if(NOT "${source}" IS_NEWER_THAN "${chosen}")
        set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${number})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
      endif()
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
