# The C++ side of the agent's protocol.py. It is made as the build is configured, so it is there before any target.
set(GLOWPLUG_GENERATED "${PROJECT_BINARY_DIR}/generated")
find_program(Python_EXECUTABLE python3 REQUIRED)
execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/generate_protocol.py" "${GLOWPLUG_GENERATED}"
  COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/tools/generate_protocol.py" "${PROJECT_SOURCE_DIR}/python/glowplug/_agent/protocol.py")
