# The targets that users link, and what `cmake --install` and `cpack` make of them.

set(parts locks rows fanout)
if(BUILD_SHARED_LIBS)
  # One library, so that what the parts share stays out of its symbol table.
  file(CONFIGURE OUTPUT shared.cpp CONTENT "")
  add_library(holdfast SHARED ${PROJECT_BINARY_DIR}/shared.cpp)
  set(archives ${parts} sql core)
  list(TRANSFORM archives PREPEND holdfast_)
  target_link_libraries(holdfast PRIVATE ${archives})
  list(JOIN archives "," archives)
  set_target_properties(holdfast PROPERTIES LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,${archives}"
    LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_options(holdfast PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map LINKER:--no-undefined)
  holdfast_offer_headers(holdfast)
  foreach(part IN LISTS parts)
    add_library(holdfast_shared_${part} INTERFACE)
    target_link_libraries(holdfast_shared_${part} INTERFACE holdfast)
    holdfast_publish(holdfast_shared_${part} ${part} holdfast)
  endforeach()
  set(pc_libraries -lholdfast)
else()
  add_library(holdfast INTERFACE)
  target_link_libraries(holdfast INTERFACE holdfast::locks holdfast::rows holdfast::fanout)
  get_property(drivers GLOBAL PROPERTY HOLDFAST_DRIVER_LIBRARIES)
  list(JOIN drivers " " drivers)
  set(pc_libraries
    "-lholdfast_locks -lholdfast_rows -lholdfast_fanout -lholdfast_sql -lholdfast_core ${drivers}")
  set(pc_requires "fmt tomlplusplus")
endif()
holdfast_publish(holdfast holdfast holdfast)

add_subdirectory(src/prometheus)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/holdfast)
configure_file(cmake/holdfastConfig.cmake.in holdfastConfig.cmake @ONLY)
write_basic_package_version_file(holdfastConfigVersion.cmake COMPATIBILITY SameMinorVersion)
file(RELATIVE_PATH pc_to_prefix /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
configure_file(cmake/holdfast.pc.in holdfast.pc @ONLY)

install(DIRECTORY include/holdfast TYPE INCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md TYPE DOC)
install(EXPORT holdfast NAMESPACE holdfast:: DESTINATION ${package_dir} FILE targets.cmake)
if(HOLDFAST_WITH_PROMETHEUS)
  install(EXPORT prometheus NAMESPACE holdfast:: DESTINATION ${package_dir})
endif()
install(FILES ${PROJECT_BINARY_DIR}/holdfastConfig.cmake
  ${PROJECT_BINARY_DIR}/holdfastConfigVersion.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/holdfast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The holdfast maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS prometheus-cpp-dev)
include(CPack)
