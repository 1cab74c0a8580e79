# Two libraries from the same hooks: one records for `trace`, the other sees to stalls under `run`.
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(hooks ${here}/call_rules.cpp ${here}/code_owners.cpp ${here}/import_patching.cpp ${here}/../loaded_objects.cpp
  ${here}/loader_hooks.cpp ${here}/wait_hooks.cpp ${here}/wrappers.cpp)

glowplug_add_probe(trace_probe ${hooks} ${here}/log_writer.cpp ${here}/process_hooks.cpp ${here}/python_api.cpp
  ${here}/python_hooks.cpp ${here}/recorder.cpp ${here}/user_line.cpp ${here}/note_writer.cpp ${here}/file_hooks.cpp
  ${here}/sleep_hooks.cpp)
glowplug_embed(glowplug_core glowplug_trace_probe trace_probe)

glowplug_add_probe(stall_probe ${hooks} ${here}/jit_help.cpp ${here}/stall_notice.cpp ${here}/stall_waits.cpp)
glowplug_embed(glowplug_core glowplug_stall_probe stall_probe)

glowplug_embed(glowplug_core glowplug_trace_page "${PROJECT_SOURCE_DIR}/src/report/trace_page.html")
