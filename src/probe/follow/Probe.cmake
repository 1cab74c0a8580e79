# The small library that rides along with launchers and children until one of them is a Python.
set(here "${CMAKE_CURRENT_LIST_DIR}")
glowplug_add_probe(follower ${here}/entry.cpp ${here}/starting.cpp ${here}/traces.cpp)
target_include_directories(follower PRIVATE "${GLOWPLUG_GENERATED}")
target_link_options(follower PRIVATE -Wl,-z,now)
glowplug_embed(glowplug_core glowplug_follower follower)
glowplug_embed(glowplug_core glowplug_enabling_code "${PROJECT_SOURCE_DIR}/python/glowplug/_enabling.py")
