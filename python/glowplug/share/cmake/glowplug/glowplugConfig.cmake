# find_package(glowplug) defines glowplug::start, which provides <glowplug.h>.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(NOT TARGET glowplug::start)
  get_filename_component(glowplug_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
  add_library(glowplug::start INTERFACE IMPORTED)
  set_target_properties(glowplug::start PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${glowplug_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}")
endif()
