// Faults inside an ensemble of three.
#include <deque>

#include "locks/zookeeper/servers.hpp"

namespace holdfast::test {
namespace {

class Ensemble : public testing::Test {
 protected:
  void TearDown() override {
    servers.heal();
    servers.leader();
  }

  [[nodiscard]] std::string url_of(int node) const {
    return "zk://127.0.0.1:" + std::to_string(servers.port(node)) + "/holdfast";
  }

  ZooKeeper& servers = three_nodes().servers;
  const int leader = servers.leader();
  const int follower = (leader + 1) % 3;
  const std::string pool = testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(Ensemble, AHolderOnACutOffFollowerIsToldBeforeARivalIsGranted) {
  const Client a{url_of(follower), pool, {.lease = 3s}};
  const Client b{url_of(leader), pool};
  const Guard guard = a.acquire("k");
  const std::stop_token stop = guard.stop_token();
  // Right after a renewal, the leader has yet to hear that the session was used.
  const auto first_end = guard.expires_at();
  ASSERT_TRUE(eventually([&] { return guard.expires_at() != first_end; }));
  servers.isolate(follower);
  EXPECT_THAT(servers.ask(follower, "srvr"), testing::HasSubstr("Mode: follower"));

  const Guard next = b.acquire("k");
  EXPECT_TRUE(stop.stop_requested());
  EXPECT_GT(next.fence(), guard.fence());
}

TEST_F(Ensemble, AHolderOnACutOffLeaderIsToldBeforeARivalIsGranted) {
  const Client a{url_of(leader), pool, {.lease = 3s}};
  const Guard guard = a.acquire("k");
  const std::stop_token stop = guard.stop_token();
  servers.isolate(leader);
  servers.leader();

  const Guard next = Client{url_of(follower), pool}.acquire("k");
  EXPECT_TRUE(stop.stop_requested());
  EXPECT_GT(next.fence(), guard.fence());
}

TEST_F(Ensemble, AHoldMovesOnFromAServerThatGoesSilent) {
  const RelayedUrl link = three_nodes().relayed();
  std::atomic<Relay*> in_use{nullptr};
  for (const auto& relay : link.relays) {
    relay->judge([&in_use, self = relay.get()](std::string_view) {
      in_use = self;
      return Relay::Verdict::pass;
    });
  }
  const Client a{link.url, pool, {.lease = 12s}};
  Guard guard = a.acquire("k");
  const auto first_end = guard.expires_at();
  in_use.load()->silence();
  EXPECT_TRUE(eventually([&] { return guard.expires_at() != first_end; }));
  EXPECT_NO_THROW(guard.release());
  for (const auto& relay : link.relays) relay->heal();
}

TEST_F(Ensemble, AHoldMovesBetweenAnEvenNumberOfHosts) {
  const RelayedUrl link = three_nodes().relayed();
  const std::string hosts = link.url.substr(0, link.url.rfind(','));
  const Client a{hosts + "/holdfast", pool};
  Guard guard = a.acquire("k");
  for (const std::size_t down : {0U, 1U, 0U, 1U}) {
    link.relays[down]->refuse();
    link.relays[1 - down]->heal();
    EXPECT_TRUE(a.try_acquire("other"));
  }
  EXPECT_NO_THROW(guard.release());
}

TEST_F(Ensemble, KillingTheLeaderUnderLoadBreaksNoExclusion) {
  struct Key {
    std::atomic<int> inside{0};
    std::atomic<std::int64_t> fence{0};
  };
  std::array<Key, 2> keys;
  std::atomic<int> turns{0};
  const auto work = [&](const std::stop_token& stop, const Client* client, std::size_t key) {
    while (!stop.stop_requested()) {
      try {
        const Guard guard = client->acquire(key);
        EXPECT_EQ(++keys.at(key).inside, 1);
        EXPECT_LT(keys.at(key).fence.exchange(guard.fence()), guard.fence());
        std::this_thread::sleep_for(1ms);
        --keys.at(key).inside;
        ++turns;
      } catch (const Unavailable&) {
        // An election can take longer than the connect timeout on a loaded machine.
      }
    }
  };
  const auto progress = [&] {
    return eventually([&, goal = turns + 100] { return turns > goal; });
  };

  std::deque<Client> clients;
  for (int i = 0; i < 3; ++i)
    clients.emplace_back(servers.url(), pool, LockOptions{.wait = forever});
  Guard lasting = clients.front().acquire("lasting");
  for (int round = 0; round < 3; ++round) {
    const int doomed = servers.leader();
    std::vector<std::jthread> threads;
    threads.reserve(12);
    for (std::size_t i = 0; i < 12; ++i) threads.emplace_back(work, &clients[i % 3], i % 2);
    EXPECT_TRUE(progress());
    servers.kill(doomed);
    EXPECT_TRUE(progress());
    // A ZooKeeper 3.8.0 node can miss committed writes if it catches up under load.
    threads.clear();
    servers.restart(doomed);
  }
  EXPECT_NO_THROW(lasting.release());
  EXPECT_TRUE(eventually([&] { return three_nodes().footprint(pool) == 0; }));
}

TEST_F(Ensemble, WithoutAMajorityStrictFailsAndBestEffortDegradesAtOnce) {
  const Client a{servers.url(), pool};
  a.acquire("warm").release();
  servers.kill(leader);
  servers.kill(follower);
  EXPECT_ERROR(a.run("k", [] { ADD_FAILURE() << "it ran"; }), Unavailable, "majority");
  EXPECT_THROW((void)a.list(), Unavailable);
  EXPECT_THROW(a.force_release("k"), Unavailable);

  // If each of these waited for the connect timeout, they would take minutes.
  int key = 0;
  EXPECT_TRUE(eventually([&] {
    const Guard guard = a.acquire(++key, {.policy = Policy::best_effort});
    EXPECT_TRUE(guard.degraded());
    EXPECT_FALSE(a.try_acquire(key, {.policy = Policy::best_effort}));
    return key == 50;
  }));

  servers.restart(leader);
  servers.restart(follower);
  servers.leader();
  EXPECT_TRUE(
      eventually([&] { return !a.acquire("k", {.policy = Policy::best_effort}).degraded(); }));
}

}  // namespace
}  // namespace holdfast::test
