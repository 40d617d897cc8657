holdfast_test_program(redis_test
  SOURCES conformance_test.cpp
  LIBRARIES holdfast_locks_conformance)
holdfast_test(redis_alone redis_test FILTER Alone/*)
holdfast_test(redis_tls redis_test FILTER Tls/*)
holdfast_test(redis_sentinel redis_test FILTER Sentinel/*)
holdfast_test(redis_cluster redis_test FILTER Cluster/*)
