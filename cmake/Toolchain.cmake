# Included before project(): selects a pinned conda-forge compiler, since many users have no C++20 compiler.
option(GLOWPLUG_SYSTEM_TOOLCHAIN "Use the system's compiler and libraries" $ENV{GLOWPLUG_SYSTEM_TOOLCHAIN})
if(GLOWPLUG_SYSTEM_TOOLCHAIN)
  return()
endif()

if(NOT Python_EXECUTABLE)
  find_program(Python_EXECUTABLE python3 REQUIRED)
endif()
function(glowplug_provision name folder)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../tools/provision.py" ${name}
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${folder} "${output}" PARENT_SCOPE)
endfunction()
glowplug_provision(toolchain GLOWPLUG_TOOLCHAIN)
glowplug_provision(libraries GLOWPLUG_LIBRARIES)
set(CMAKE_C_COMPILER "${GLOWPLUG_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${GLOWPLUG_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++")
list(PREPEND CMAKE_PREFIX_PATH "${GLOWPLUG_TOOLCHAIN}")
