# Each script becomes a string literal, without its comments and indentation.
foreach(script locks probe)
  file(READ ${script}.lua text)
  string(REGEX REPLACE " *-- [^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  file(CONFIGURE OUTPUT ${script}.lua.inc CONTENT "R\"lua(@text@)lua\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script}.lua)
endforeach()

holdfast_driver(holdfast_locks REDIS MODULES hiredis openssl HEADER asio.hpp SOURCES
  entry.cpp layout.cpp network.cpp node.cpp protocol.cpp replies.cpp router.cpp script.cpp
  settings.cpp redis_store.cpp tickets.cpp tls.cpp)
target_include_directories(holdfast_locks PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
