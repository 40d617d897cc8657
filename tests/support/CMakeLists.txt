# What the tests and the benchmarks share: processes, loopback servers and faults. No GoogleTest.
add_library(holdfast_test_support STATIC
  certificates.cpp
  files.cpp
  http_server.cpp
  net.cpp
  nginx.cpp
  process.cpp
  redis.cpp
  relay.cpp
  zookeeper.cpp
  sql_servers.cpp
)
target_include_directories(holdfast_test_support
  PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(holdfast_test_support PUBLIC holdfast::core fmt::fmt)
