# What `cmake --install` installs, and with LLMDYNO_PACKAGES the target `packages`, which makes a
# .deb of the same files and a tarball and a wheel whose program needs only glibc.
option(LLMDYNO_PACKAGES "Make the .deb, the tarball and the wheel; needs Debian or Ubuntu" OFF)
include(GNUInstallDirs)

add_custom_command(OUTPUT llmdyno.1.gz llmdyno.bash
                   COMMAND llmdyno --man > llmdyno.1
                   COMMAND gzip -9nf llmdyno.1
                   COMMAND llmdyno --completion > llmdyno.bash
                   DEPENDS llmdyno)
add_custom_target(manual ALL DEPENDS llmdyno.1.gz llmdyno.bash)

set(docs ${CMAKE_INSTALL_DOCDIR})
set(chart_notice /usr/share/doc/libjs-chart.js/copyright)

# Its arguments go to each install().
function(install_companions)
  install(FILES ${PROJECT_BINARY_DIR}/llmdyno.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 ${ARGN})
  install(FILES ${PROJECT_BINARY_DIR}/llmdyno.bash RENAME llmdyno
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions ${ARGN})
  install(FILES README.md CHANGELOG.md DESTINATION ${docs} ${ARGN})
  install(DIRECTORY docs examples DESTINATION ${docs} ${ARGN})
  install(DIRECTORY schema DESTINATION ${docs} OPTIONAL ${ARGN})
  if(LLMDYNO_PACKAGES OR EXISTS ${chart_notice})
    install(FILES ${chart_notice} RENAME libjs-chart.js DESTINATION ${docs}/notices ${ARGN})
  endif()
endfunction()

install(TARGETS llmdyno)
install_companions()

if(NOT LLMDYNO_PACKAGES)
  return()
endif()

set(portable COMPONENT portable EXCLUDE_FROM_ALL)
install_companions(${portable})

set(dpkg_database ${CMAKE_SYSROOT}/var/lib/dpkg)

# Finds a library's static archive, and installs the notice of the package that it came from.
function(use_archive variable)
  find_library(${variable} NAMES ${ARGN} REQUIRED)
  file(RELATIVE_PATH path ${CMAKE_SYSROOT}/ ${${variable}})
  execute_process(COMMAND dpkg-query --admindir=${dpkg_database} --search /${path}
                  OUTPUT_VARIABLE owner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  string(REGEX REPLACE "-dev$" "" name ${package})
  install(FILES ${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright RENAME ${name}
          DESTINATION ${docs}/notices ${portable})
endfunction()

# The program is linked in two steps, the second being the one that the LGPL lets a user repeat
# with another libcsv. So the first makes one object of everything else, which the tarball carries.
get_target_property(main_sources llmdyno SOURCES)
add_executable(portable_object ${main_sources})
set_target_properties(portable_object PROPERTIES OUTPUT_NAME portable/llmdyno.o)
target_compile_definitions(portable_object PRIVATE LLMDYNO_PORTABLE)
target_include_directories(portable_object PRIVATE $<TARGET_PROPERTY:core,INCLUDE_DIRECTORIES>)
target_link_options(portable_object PRIVATE -r -flinker-output=nolto-rel -Wl,--strip-debug)
# By its file, since the target would bring the shared libraries along.
target_link_libraries(portable_object PRIVATE $<TARGET_FILE:core>)
add_dependencies(portable_object core)
foreach(name uv jansson ssl crypto png16 z yaml http_parser)
  use_archive(ARCHIVE_${name} lib${name}.a lib${name}_a.a)
  target_link_libraries(portable_object PRIVATE ${ARCHIVE_${name}})
endforeach()

use_archive(ARCHIVE_csv libcsv.a)
set(made ${PROJECT_BINARY_DIR}/portable)
add_custom_command(OUTPUT ${made}/llmdyno
                   COMMAND ${CMAKE_C_COMPILER} --sysroot=${CMAKE_SYSROOT}/ -s -o ${made}/llmdyno
                           ${made}/llmdyno.o ${ARCHIVE_csv} -lm
                   DEPENDS portable_object ${ARCHIVE_csv})
add_custom_command(OUTPUT ${made}/libcsv-source
                   COMMAND ${CMAKE_CURRENT_LIST_DIR}/fetch-source.sh libcsv-dev ${made}/libcsv-source
                           ${dpkg_database}
                   DEPENDS ${ARCHIVE_csv})
add_custom_target(portable_files DEPENDS ${made}/llmdyno ${made}/libcsv-source)
add_dependencies(portable_files manual)

install(PROGRAMS ${made}/llmdyno TYPE BIN ${portable})
install(FILES ${made}/llmdyno.o cmake/relink/README.md DESTINATION ${docs}/relink ${portable})
install(DIRECTORY ${made}/libcsv-source DESTINATION ${docs}/relink ${portable})
# Debian's notices point at these, which other systems lack.
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/LGPL-2.1
        DESTINATION ${docs}/notices ${portable})

set(CPACK_GENERATOR TGZ)
# Only the system that a .deb is for can say what it depends on.
if(NOT CMAKE_CROSSCOMPILING)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/cpack)
set(CPACK_OUTPUT_FILE_PREFIX ${PROJECT_BINARY_DIR}/dist)
set(CPACK_PACKAGE_FILE_NAME llmdyno-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "llmdyno developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
set(CPACK_PACKAGE_DESCRIPTION "Launches a server, sweeps the load, times each token, measures energy,
and says when a figure cannot be trusted.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackChoice.cmake)
file(CONFIGURE OUTPUT ${CPACK_PROJECT_CONFIG_FILE} @ONLY CONTENT [[
if(CPACK_GENERATOR STREQUAL TGZ)
  set(CPACK_INSTALL_CMAKE_PROJECTS "@PROJECT_BINARY_DIR@;llmdyno;portable;/")
endif()
]])
set(CPACK_MONOLITHIC_INSTALL ON)
include(CPack)

add_custom_target(packages COMMAND ${CMAKE_COMMAND} -E rm -rf ${CPACK_OUTPUT_FILE_PREFIX}
                  COMMAND ${CMAKE_CPACK_COMMAND}
                  COMMAND python3 ${CMAKE_CURRENT_LIST_DIR}/wheel_backend.py ${PROJECT_BINARY_DIR}
                          ${CPACK_OUTPUT_FILE_PREFIX})
add_dependencies(packages portable_files)
