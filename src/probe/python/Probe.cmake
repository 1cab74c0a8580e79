# The library that puts the agent (python/glowplug/_agent) inside an interpreter. It carries the agent's source.
set(agent "${PROJECT_SOURCE_DIR}/python/glowplug/_agent")
file(GLOB_RECURSE agent_sources CONFIGURE_DEPENDS RELATIVE "${agent}" "${agent}/*.py")
list(TRANSFORM agent_sources PREPEND "${agent}/" OUTPUT_VARIABLE agent_paths)
add_custom_command(OUTPUT "${PROJECT_BINARY_DIR}/agent.txt" DEPENDS ${agent_paths} VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${agent}" "-DFILES=${agent_sources}" "-DOUTPUT=${PROJECT_BINARY_DIR}/agent.txt"
          -P "${CMAKE_CURRENT_LIST_DIR}/BundleAgent.cmake")

file(GLOB python_probe_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp"
  "${CMAKE_CURRENT_LIST_DIR}/../snapshot/*.cpp")
list(APPEND python_probe_sources "${CMAKE_CURRENT_LIST_DIR}/../follow/starting.cpp"
  "${CMAKE_CURRENT_LIST_DIR}/../follow/traces.cpp")
glowplug_add_probe(glowplug_python_probe ${python_probe_sources} "${CMAKE_CURRENT_LIST_DIR}/../loaded_objects.cpp")
target_include_directories(glowplug_python_probe PRIVATE "${GLOWPLUG_GENERATED}")
target_link_options(glowplug_python_probe PRIVATE -Wl,-z,now)
glowplug_embed(glowplug_python_probe glowplug_agent_boot "${agent}/boot.py")
glowplug_embed(glowplug_python_probe glowplug_agent_sources "${PROJECT_BINARY_DIR}/agent.txt")
glowplug_embed(glowplug_core glowplug_python_probe_image glowplug_python_probe)
