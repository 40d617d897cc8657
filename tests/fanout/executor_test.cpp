#include <atomic>
#include <future>
#include <latch>
#include <list>
#include <numeric>
#include <sstream>

#include <sys/wait.h>
#include <unistd.h>

#include <holdfast/fanout.hpp>
#include <holdfast/locks.hpp>

#include "core/wait.hpp"
#include "fanout/peak.hpp"
#include "support/eventually.hpp"
#include "support/expect.hpp"

namespace holdfast {
namespace {

using namespace std::chrono_literals;
using enum ItemState;
using test::eventually;
using testing::ElementsAre;

struct Boom {
  int item;
};

auto up_to(int end) { return std::views::iota(0, end); }

void await_stop(const std::stop_token& stop) {
  EXPECT_FALSE((core::Wait{core::never, stop}.sleep(test::patience)));
}

template <class T>
std::vector<ItemState> states(const std::vector<Outcome<T>>& outcomes) {
  std::vector<ItemState> all;
  all.reserve(outcomes.size());
  for (const auto& outcome : outcomes) all.push_back(outcome.state);
  return all;
}

TEST(Executor, KeepsTheInputsOrderWhenTasksEndInReverse) {
  std::atomic<int> turn{4};
  const auto results = Executor{}.fan_out(up_to(5), [&](int item) {
    EXPECT_TRUE(eventually([&] { return turn == item; }));
    return turn--;
  });
  EXPECT_THAT(results, ElementsAre(0, 1, 2, 3, 4));
}

TEST(Executor, TakesAnyRangeAndAnyResult) {
  Executor workers;
  EXPECT_EQ(*workers.fan_out({7}, [](int n) { return std::make_unique<int>(n); }).at(0), 7);
  EXPECT_THAT(workers.fan_out({1, 2}, [](auto n) { return n == 2; }), ElementsAre(false, true));
  EXPECT_TRUE(workers.fan_out(std::vector<int>{}, [](int n) { return n; }).empty());

  std::list<std::string> words{"a", "b"};
  workers.fan_out(words, [](std::string& word) { word += "!"; });
  EXPECT_THAT(workers.fan_out(words, &std::string::size), ElementsAre(2, 2));

  std::istringstream text{"1 2 3"};
  auto lists =
      workers.fan_out(std::views::istream<int>(text), [](int n) { return std::vector{n, -n}; });
  EXPECT_THAT(flatten(lists), ElementsAre(1, -1, 2, -2, 3, -3));
  EXPECT_EQ(flatten(std::move(lists)).size(), 6);
  EXPECT_THAT(flatten({std::vector{1}, std::vector{2}}), ElementsAre(1, 2));
}

TEST(Executor, AllJoinsDifferentResults) {
  Executor workers;
  std::latch both{2};
  const auto [text, number, nothing] = workers.all(
      {.timeout = test::patience}, [&] { return both.arrive_and_wait(), std::string{"ada"}; },
      [&](const std::stop_token&) { return both.arrive_and_wait(), std::make_unique<int>(3); },
      [] {});
  EXPECT_EQ(text, "ada");
  EXPECT_EQ(*number, 3);
  EXPECT_THROW((void)workers.all([] { throw Boom{}; }, await_stop), Boom);
}

TEST(Executor, TheFirstFailureStopsTheRunningAndStartsNoMore) {
  std::atomic<int> started{0};
  std::atomic<int> ended{0};
  std::vector<std::size_t> heard;
  const auto task = [&](int item, const std::stop_token& stop) {
    ++started;
    if (item == 2 && eventually([&] { return started == 5; })) throw Boom{item};
    await_stop(stop);
    ++ended;
    throw Cancelled{"stopped"};
  };
  const auto hear = [&](const ItemReport& report) { heard.push_back(report.index); };
  EXPECT_THAT([&] { Executor{}.fan_out(up_to(19), task, {.limit = 5, .on_error = hear}); },
              testing::Throws<Boom>(testing::Field(&Boom::item, 2)));
  EXPECT_EQ(started, 5);
  EXPECT_EQ(ended, 4);
  EXPECT_THAT(heard, ElementsAre(2));
}

TEST(Executor, OnErrorHearsAtOnceAndOfLaterFailuresToo) {
  std::latch running{2};
  std::atomic<int> heard{0};
  const auto task = [&](int item) {
    running.arrive_and_wait();
    if (item == 0) throw Boom{};
    EXPECT_TRUE(eventually([&] { return heard == 1; }));
    throw Conflict{"second"};
  };
  const auto hear = [&](const ItemReport&) {
    ++heard;
    throw NotFound{"dropped"};
  };
  EXPECT_THROW(Executor{}.fan_out({0, 1}, task, {.on_error = hear}), Boom);
  EXPECT_EQ(heard, 2);
}

TEST(Executor, ATimeoutStopsATaskAndDiscardsItsHalfResult) {
  const auto half = [](int, const std::stop_token& stop) { return await_stop(stop), 1; };
  Executor workers{{.limit = 1}};
  EXPECT_ERROR(workers.fan_out({0}, half, {.timeout = 30ms}), TimedOut, "30ms");
  EXPECT_ERROR(
      workers.fan_out({0}, [&](int) { return workers.fan_out({0}, half, {.timeout = 20ms}); }),
      TimedOut, "20ms");
}

TEST(Executor, ACallThatIsOverAlreadyStartsNothing) {
  std::stop_source source;
  source.request_stop();
  const auto task = [](int) { ADD_FAILURE(); };
  Executor workers;
  EXPECT_THROW(workers.fan_out({0}, task, {.stop = source.get_token()}), Cancelled);
  EXPECT_THROW(workers.fan_out({0}, task, {.timeout = 0s}), TimedOut);
  EXPECT_ERROR(workers.fan_out({0}, task, {.limit = 0}), InvalidArgument, "at least 1");
  EXPECT_ERROR(Executor({.limit = -1}), InvalidArgument, "at least 1");
}

TEST(Executor, ACallTimesOutWhileItWaitsForASlot) {
  Executor workers{{.limit = 1}};
  std::latch holding{1};
  const std::jthread hog{[&](const std::stop_token& stop) {
    workers.fan_out({0}, [&](int) { holding.count_down(), await_stop(stop); });
  }};
  holding.wait();
  EXPECT_THROW(workers.fan_out({0}, [](int) { ADD_FAILURE(); }, {.timeout = 20ms}), TimedOut);
}

TEST(Executor, SettledGivesAllFourOutcomesAndTheObserverHearsThem) {
  Executor workers;
  std::vector<ItemEvent> events;
  workers.observe([&](const ItemEvent& event) { events.push_back(event); });
  std::stop_source source;
  const auto task = [&](int item, const std::stop_token&) {
    std::this_thread::sleep_for(2ms);
    if (item == 1) throw Conflict{"no"};
    if (item == 2) source.request_stop();
    return item + 10;
  };
  const auto outcomes =
      workers.fan_out_settled(up_to(4), task, {.limit = 1, .stop = source.get_token()});
  ASSERT_THAT(states(outcomes), ElementsAre(ok, failed, cancelled, not_started));
  EXPECT_EQ(outcomes[0].value(), 10);
  EXPECT_EQ(outcomes[1].message(), "no");
  EXPECT_THROW(outcomes[1].value(), Conflict);
  EXPECT_THROW(outcomes[2].value(), Cancelled);
  EXPECT_THROW(outcomes[3].value(), Cancelled);
  ASSERT_EQ(events.size(), 4);
  EXPECT_EQ(events[1].state, failed);
  EXPECT_GE(events[1].duration, 2ms);
  EXPECT_EQ(events[3].duration, 0ms);

  EXPECT_THAT(states(workers.fan_out_settled({0, 1, 3}, task, {.limit = 1, .fail_fast = true})),
              ElementsAre(ok, failed, not_started));
}

TEST(Executor, AnUnknownOutcomeWinsOverCancelled) {
  std::stop_source source;
  const auto write = [&](int) {
    source.request_stop();
    throw OutcomeUnknown{"the reply was lost"};
  };
  EXPECT_THROW(Executor{}.fan_out({0}, write, {.stop = source.get_token()}), OutcomeUnknown);
}

TEST(Executor, ForEachStreamsAnEndlessInputUntilTheSinkThrows) {
  int next = 0;
  std::atomic<int> started{0};
  const auto task = [&](int item) {
    ++started;
    return item % 7 == 0 ? throw Conflict{"no"} : item;
  };
  const auto sink = [&, caller = std::this_thread::get_id()](int item,
                                                             const Outcome<int>& outcome) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(item, next++);
    EXPECT_EQ(outcome.ok(), item % 7 != 0);
    EXPECT_LE(started, item + 4 * 3);
    if (item == 500) throw Boom{};
  };
  EXPECT_THROW(Executor{}.for_each(std::views::iota(0), task, sink, {.limit = 3}), Boom);
  EXPECT_EQ(next, 501);
}

TEST(Executor, ForEachThrowsWhatItsInputThrows) {
  const auto input =
      up_to(9) | std::views::transform([](int n) { return n == 3 ? throw Boom{} : n; });
  int delivered = 0;
  EXPECT_THROW(Executor{}.for_each(input, [](int) {}, [&](const auto&) { ++delivered; }), Boom);
  EXPECT_EQ(delivered, 3);
}

TEST(Executor, FiftyCallsNeverPassTheSharedLimitOrTheirOwn) {
  Executor workers{{.limit = 8}};
  test::Peak shared;
  Executor{{.limit = 50}}.fan_out(up_to(50), [&](int) {
    test::Peak own;
    workers.fan_out(up_to(19), [&](int) { shared.visit(200us), own.visit(200us); }, {.limit = 5});
    EXPECT_LE(own.most(), 5);
  });
  EXPECT_LE(shared.most(), 8);
}

TEST(Executor, UsesItsWholeLimit) {
  std::atomic<int> running{0};
  Executor{{.limit = 24}}.fan_out(up_to(24), [&](int) {
    ++running;
    EXPECT_TRUE(eventually([&] { return running == 24; }));
  });
}

TEST(Executor, ACallOfThreeFinishesBesideACallOfTenThousand) {
  Executor workers{{.limit = 4}};
  std::atomic<int> started{0};
  const std::jthread large{[&](const std::stop_token& stop) {
    const auto task = [&](int) { ++started, std::this_thread::sleep_for(20ms); };
    EXPECT_THROW(workers.fan_out(up_to(10'000), task, {.stop = stop}), Cancelled);
  }};
  ASSERT_TRUE(eventually([&] { return started >= 4; }));
  EXPECT_THAT(workers.fan_out({1, 2, 3}, std::negate{}), ElementsAre(-1, -2, -3));
  EXPECT_LT(started, 5'000);
}

TEST(Executor, NestsThreeDeepWithinTheSharedLimit) {
  for (const int limit : {1, 3}) {
    Executor workers{{.limit = limit}};
    test::Peak peak;
    std::atomic<int> leaves{0};
    const auto leaf = [&](int) { peak.visit(100us); };
    const auto count = [&](const Outcome<void>& outcome) { leaves += outcome.ok() ? 1 : 0; };
    workers.fan_out(up_to(4), [&](int) {
      workers.fan_out(up_to(4),
                      [&](int) { workers.for_each(up_to(9), leaf, count, {.limit = 2}); });
    });
    EXPECT_EQ(leaves, 4 * 4 * 9);
    EXPECT_LE(peak.most(), limit);
  }
}

TEST(Executor, TwoExecutorsThatCallEachOtherDoNotDeadlock) {
  Executor a{{.limit = 1}};
  Executor b{{.limit = 1}};
  std::latch both_full{2};
  const auto cross = [&](Executor& outer, Executor& inner) {
    return outer.fan_out({0}, [&](int) {
      both_full.arrive_and_wait();
      return inner.fan_out({1, 2}, [&](int n) { return outer.fan_out({n}, std::negate{}).at(0); });
    });
  };
  auto other = std::async(std::launch::async, [&] { return cross(b, a); });
  EXPECT_THAT(flatten(cross(a, b)), ElementsAre(-1, -2));
  EXPECT_THAT(flatten(other.get()), ElementsAre(-1, -2));
}

TEST(Executor, CancellingAtAnyMomentLeavesNoTaskRunningAndNoSlotTaken) {
  Executor workers{{.limit = 3}};
  for (int round = 0; round < 300; ++round) {
    std::stop_source source;
    std::atomic<int> running{0};
    const std::jthread canceller{[&] { source.request_stop(); }};
    const auto task = [&](int) { ++running, std::this_thread::yield(), --running; };
    const auto outcomes = workers.fan_out_settled(
        up_to(6), task, {.timeout = std::chrono::microseconds{round}, .stop = source.get_token()});
    EXPECT_EQ(outcomes.size(), 6);
    EXPECT_EQ(running, 0);
  }
  std::latch all_slots{3};
  workers.fan_out(up_to(3), [&](int) { all_slots.arrive_and_wait(); });
}

TEST(Executor, EachTaskIsALockOwnerOfItsOwn) {
  Locks locks{"memory:"};
  Executor workers{{.limit = 1}};
  const auto take = [&](int) { return locks.try_acquire("task-key"); };
  const auto guards = workers.fan_out({0, 1}, take);
  EXPECT_TRUE(guards[0]);
  EXPECT_FALSE(guards[1]);

  const Guard own = locks.acquire("caller-key");
  EXPECT_THROW(workers.fan_out({0}, [&](int) { (void)locks.acquire("caller-key"); }),
               InvalidArgument);
}

TEST(Executor, RefusesToWorkInAForkedChild) {
  auto workers = std::make_unique<Executor>();
  workers->fan_out({0, 1}, [](int) {});
  const pid_t child = fork();
  if (child == 0) {
    try {
      workers->fan_out({0}, [](int) {});
    } catch (const InvalidArgument&) {
      workers.reset();
      _exit(7);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 7);
}

}  // namespace
}  // namespace holdfast
