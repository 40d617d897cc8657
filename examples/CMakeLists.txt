add_executable(aggregate aggregate/aggregate.cpp)
target_link_libraries(aggregate PRIVATE holdfast::fanout)
