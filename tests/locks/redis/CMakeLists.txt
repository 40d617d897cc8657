holdfast_test_program(redis_test
  SOURCES conformance_test.cpp faults_test.cpp redisson_test.cpp setup_test.cpp topology_test.cpp
  LIBRARIES holdfast_locks_conformance)
set_property(SOURCE redisson_test.cpp
  PROPERTY COMPILE_DEFINITIONS REDISSON_ACTOR="${CMAKE_CURRENT_SOURCE_DIR}/redisson")
set_property(SOURCE setup_test.cpp
  PROPERTY COMPILE_DEFINITIONS REDIS_MANUAL="${PROJECT_SOURCE_DIR}/docs/redis.md")

holdfast_test(redis_alone redis_test FILTER Alone/*)
holdfast_test(redis_tls redis_test FILTER Tls/*)
holdfast_test(redis_sentinel redis_test FILTER Sentinel/*)
holdfast_test(redis_cluster redis_test FILTER Cluster/*)
holdfast_test(redis_faults redis_test FILTER RedisFaults.*)
holdfast_test(redis_failover redis_test FILTER RedisReplicas.*:RedisSentinel.*)
holdfast_test(redis_other redis_test FILTER Redis*-RedisFaults.*:RedisReplicas.*:RedisSentinel.*)
holdfast_test(redisson redis_test FILTER Interop/* LABEL interop)
