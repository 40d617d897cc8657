find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(holdfast_command
  adjust.cpp
  arguments.cpp
  break.cpp
  descendants.cpp
  fanout.cpp
  fanout_input.cpp
  fanout_output.cpp
  interrupt.cpp
  lock_store.cpp
  ls.cpp
  main.cpp
  report.cpp
  run.cpp
  supervisor.cpp
  watchdog.cpp
  watchdog_process.cpp
)
set_target_properties(holdfast_command PROPERTIES OUTPUT_NAME holdfast)
target_include_directories(holdfast_command PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(holdfast_command PRIVATE
  holdfast::fanout
  holdfast::locks holdfast::rows
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Flags are parsed once, and optimising CLI11 would be the longest step of the build.
set_source_files_properties(arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS HOLDFAST_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

install(TARGETS holdfast_command)
add_dependencies(holdfast_installed holdfast_command)
