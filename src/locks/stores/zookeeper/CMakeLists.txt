holdfast_driver(holdfast_locks ZOOKEEPER HEADER zookeeper/zookeeper.h LIBRARY zookeeper_mt SOURCES
  client.cpp
  descriptors.cpp
  inspect.cpp
  layout.cpp
  reads.cpp
  session.cpp
  tickets.cpp
  writes.cpp
  zookeeper_store.cpp
)
