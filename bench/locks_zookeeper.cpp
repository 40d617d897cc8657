// Locks on one ZooKeeper with its default settings, beside Curator.
#include "locks.hpp"
#include "support/zookeeper.hpp"

namespace holdfast::bench {
namespace {

Stage one_server() {
  auto server = std::make_shared<test::ZooKeeper>(test::ZooKeeperOptions{.quick = false});
  return {.arguments = {{"url", server->url()}, {"hosts", server->hosts()}}, .servers = server};
}

Workload beside_curator(Workload workload) {
  workload.title = "ZooKeeper, " + workload.title;
  workload.arguments = lock_arguments(std::move(workload.arguments));
  workload.stage = one_server;
  workload.contenders = {holdfast_locks(), {"Curator", Language::java, "CuratorLock"}};
  return workload;
}

const Workloads workloads{{
    beside_curator(
        {.id = "Z1-same", .title = "1 thread, the same key", .targets = {Target::times(0.9)}}),
    beside_curator({.id = "Z1-new",
                    .title = "1 thread, a new key each time",
                    .arguments = {{"keys", "fresh"}},
                    .targets = {Target::times(2)}}),
    beside_curator({.id = "Z2-same",
                    .title = "64 threads, own keys",
                    .threads = 64,
                    .targets = {Target::times(1.5)}}),
    beside_curator({.id = "Z2-new",
                    .title = "64 threads, a new key each time",
                    .threads = 64,
                    .arguments = {{"keys", "fresh"}},
                    .targets = {Target::times(2)}}),
    beside_curator(
        {.id = "Z3",
         .title = "one key, 4 processes of 16 threads, 20 µs hold",
         .processes = 4,
         .threads = 16,
         .arguments = {{"keys", "one"}, {"hold_us", "20"}},
         .targets = {Target::times(10), Target::lower("p99"), Target::at_least("fairness", 0.5)}}),
}};

const Workloads scale{lock_scale_workloads("zookeeper", one_server)};

}  // namespace
}  // namespace holdfast::bench
