holdfast_library(fanout
  call.cpp client.cpp crew.cpp executor.cpp http.cpp http_call.cpp nesting.cpp outcome.cpp
  request.cpp scheduler.cpp transfer.cpp)
target_link_libraries(holdfast_fanout PUBLIC holdfast::core)
holdfast_driver(holdfast_fanout CURL MODULES libcurl>=7.87 SOURCES curl_easy.cpp curl_multi.cpp poller.cpp)
