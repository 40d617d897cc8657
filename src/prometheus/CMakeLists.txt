find_package(prometheus-cpp CONFIG QUIET)
option(HOLDFAST_WITH_PROMETHEUS "Build holdfast::prometheus" ${prometheus-cpp_FOUND})
if(NOT HOLDFAST_WITH_PROMETHEUS)
  return()
endif()

find_package(prometheus-cpp CONFIG REQUIRED)
# Always static, and exported apart, so that only its users need prometheus-cpp.
add_library(holdfast_prometheus STATIC prometheus.cpp)
target_link_libraries(holdfast_prometheus PUBLIC holdfast::holdfast prometheus-cpp::core)
holdfast_publish(holdfast_prometheus prometheus prometheus)
