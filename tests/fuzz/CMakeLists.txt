file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)

# Any compiler checks the sources; only a build for fuzzing links them.
if(NOT LLMDYNO_FUZZ)
  add_library(fuzz_targets OBJECT fuzz.c ${targets})
  target_link_libraries(fuzz_targets PRIVATE core)
  return()
endif()

foreach(source IN LISTS targets)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} fuzz.c)
  target_link_libraries(${name} PRIVATE core)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
