# Each script becomes a string literal, without its comments and indentation.
file(READ operations.lua operations)
foreach(script locks probe)
  file(READ ${script}.lua text)
  string(CONFIGURE "${text}" text @ONLY)
  string(REGEX REPLACE " *-- [^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  file(CONFIGURE OUTPUT ${script}.lua.inc CONTENT "R\"lua(@text@)lua\"\n" @ONLY)
endforeach()
set_property(DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS locks.lua operations.lua probe.lua)

holdfast_driver(holdfast_locks REDIS MODULES hiredis openssl HEADER asio.hpp SOURCES
  defences.cpp entry.cpp layout.cpp network.cpp node.cpp problem.cpp protocol.cpp redis_store.cpp
  replies.cpp router.cpp script.cpp settings.cpp tickets.cpp tls.cpp watchers.cpp)
target_include_directories(holdfast_locks PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
