# Embeds the report's page in the program.
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js NO_CMAKE_FIND_ROOT_PATH REQUIRED)
set(page_folder ${PROJECT_SOURCE_DIR}/src/report/page)
file(GLOB page_files CONFIGURE_DEPENDS ${page_folder}/*)
set(page_source ${PROJECT_BINARY_DIR}/page_template.c)
add_custom_command(OUTPUT ${page_source}
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${page_folder} -DCHART_JS=${CHART_JS}
                           -DOUTPUT=${page_source} -P ${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake
                   DEPENDS ${page_files} ${CHART_JS} ${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake)
