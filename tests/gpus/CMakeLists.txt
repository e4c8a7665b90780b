foreach(name nvidia-ml amd_smi rocm_smi64)
  add_library(${name} SHARED EXCLUDE_FROM_ALL stand_in.c)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(${name} PROPERTIES SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in/${name})
endforeach()
set_target_properties(amd_smi PROPERTIES SOVERSION 27)
# One target builds both of AMD's.
add_dependencies(rocm_smi64 amd_smi)
