# How each part of holdfast declares its library and its optional drivers.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)

# Everything that `cmake --install` needs.
add_custom_target(holdfast_installed)

# holdfast_publish(TARGET NAME EXPORT-SET) lets users link TARGET as holdfast::NAME.
function(holdfast_publish target name export)
  add_library(holdfast::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(PROJECT_IS_TOP_LEVEL)
    install(TARGETS ${target} EXPORT ${export})
  endif()
  add_dependencies(holdfast_installed ${target})
endfunction()

function(holdfast_offer_headers target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PUBLIC Threads::Threads)
endfunction()

# holdfast_library(NAME SOURCE...) makes the archive holdfast_NAME. A static build publishes it,
# and a shared build folds it into libholdfast.so.
function(holdfast_library name)
  set(target holdfast_${name})
  add_library(${target} STATIC ${ARGN})
  holdfast_offer_headers(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  if(NOT BUILD_SHARED_LIBS)
    holdfast_publish(${target} ${name} holdfast)
  elseif(name MATCHES "core|sql")
    add_library(holdfast::${name} ALIAS ${target})
  endif()
endfunction()

# holdfast_driver(TARGET NAME [MODULES pkg-config-module...] [HEADER file] [LIBRARY name]
#                 SOURCES source...)
# Adds the option HOLDFAST_WITH_NAME, on when the driver's libraries are found. When it is on,
# TARGET gets the sources, the libraries and a macro of the same name.
function(holdfast_driver target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "HEADER;LIBRARY" "MODULES;SOURCES")
  set(prefix HOLDFAST_${name})
  set(found ON)
  if(arg_MODULES)
    pkg_check_modules(${prefix} QUIET ${arg_MODULES})
    if(NOT ${prefix}_FOUND)
      set(found OFF)
    endif()
  endif()
  if(arg_HEADER)
    find_path(${prefix}_HEADER_DIR ${arg_HEADER})
    list(APPEND ${prefix}_INCLUDE_DIRS ${${prefix}_HEADER_DIR})
  endif()
  if(arg_LIBRARY)
    find_library(${prefix}_LIBRARY ${arg_LIBRARY})
    list(APPEND ${prefix}_LINK_LIBRARIES ${${prefix}_LIBRARY})
  endif()
  if("${${prefix}_INCLUDE_DIRS};${${prefix}_LINK_LIBRARIES}" MATCHES "-NOTFOUND")
    set(found OFF)
  endif()

  option(HOLDFAST_WITH_${name} "Build the ${name} driver" ${found})
  if(NOT HOLDFAST_WITH_${name})
    return()
  elseif(NOT found)
    message(FATAL_ERROR "HOLDFAST_WITH_${name} needs: ${arg_MODULES} ${arg_HEADER} ${arg_LIBRARY}")
  endif()
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_compile_definitions(${target} PRIVATE HOLDFAST_WITH_${name})
  target_include_directories(${target} SYSTEM PRIVATE ${${prefix}_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE ${${prefix}_LINK_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY HOLDFAST_DRIVER_LIBRARIES ${${prefix}_LINK_LIBRARIES})
endfunction()
