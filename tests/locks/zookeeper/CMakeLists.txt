holdfast_test_program(zookeeper_test
  SOURCES conformance_test.cpp servers.cpp
  LIBRARIES holdfast_locks_conformance)
holdfast_test(locks_on_zookeeper zookeeper_test FILTER OneNode/*Store.*)
holdfast_test(locks_on_zookeeper_link zookeeper_test FILTER OneNode/EveryServer.*)
holdfast_test(locks_on_zookeeper_ensemble zookeeper_test FILTER ThreeNodes/*Store.*)
holdfast_test(locks_on_zookeeper_ensemble_link zookeeper_test FILTER ThreeNodes/EveryServer.*)
