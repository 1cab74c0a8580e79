# Everything that is linked in, as one target. All of it is static or header-only; NOTICES has the licences.
add_library(glowplug_libraries INTERFACE)
foreach(header CLI/CLI.hpp fmt/format.h nlohmann/json.hpp toml++/toml.h xxhash.h zstd.h lz4.h)
  string(MAKE_C_IDENTIFIER "${header}" name)
  find_path(GLOWPLUG_INCLUDE_${name} ${header} REQUIRED)
  target_include_directories(glowplug_libraries SYSTEM INTERFACE "${GLOWPLUG_INCLUDE_${name}}")
endforeach()

if(GLOWPLUG_SYSTEM_TOOLCHAIN)
  # Shared, since each system builds it against other libraries.
  find_package(LibArchive 3.6 REQUIRED)
  target_link_libraries(glowplug_libraries INTERFACE LibArchive::LibArchive)
  find_path(GLOWPLUG_INCLUDE_rapidjson rapidjson/encodedstream.h REQUIRED)
  target_include_directories(glowplug_libraries SYSTEM INTERFACE "${GLOWPLUG_INCLUDE_rapidjson}")
else()
  add_library(libarchive_unused STATIC cmake/libarchive_unused.c)
  target_link_libraries(glowplug_libraries INTERFACE
    "${GLOWPLUG_LIBRARIES}/lib/libarchive.a" "${GLOWPLUG_LIBRARIES}/lib/liblzma.a" libarchive_unused)
  # For these files alone: the folder also holds headers of other versions of the libraries above.
  set_source_files_properties(src/binary/archive_reader.cpp src/doctor/saved_report.cpp PROPERTIES
    COMPILE_OPTIONS "-idirafter${GLOWPLUG_LIBRARIES}/include")
endif()

foreach(name xxhash zstd lz4 z bz2)
  find_library(GLOWPLUG_LIBRARY_${name} lib${name}.a REQUIRED)
  target_link_libraries(glowplug_libraries INTERFACE "${GLOWPLUG_LIBRARY_${name}}")
endforeach()
find_package(Threads REQUIRED)
target_link_libraries(glowplug_libraries INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
