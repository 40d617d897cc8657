// A second process for the tests: lock_actor URL POOL LEASE. It answers each line on stdin:
//   hold KEY MODE [fixed | PERMITS]   "held FENCE", once it has the lock
//   check                             "held" or "lost"
//   release                           "released" or "lost"
//   count KEY FILE TIMES              "done", after raising the number in FILE under the lock
//   fork                              "forked", once a child that stays has dropped its copies
//   skew HOURS                        "skewed", with its wall clock that far off
#include <atomic>
#include <fstream>
#include <iostream>
#include <optional>
#include <sstream>

#include <sys/syscall.h>
#include <unistd.h>

#include <holdfast/locks.hpp>

namespace hf = holdfast;

namespace {

std::atomic<long> skew_hours{0};

std::string hold(const hf::Pool& pool, std::istream& words, std::optional<hf::Guard>& guard) {
  std::string key;
  std::string mode;
  std::string more;
  words >> key >> mode >> more;
  hf::LockOptions options{.mode = hf::parse_mode(mode), .renew = more != "fixed"};
  if (!more.empty() && more != "fixed") options.permits = std::stoi(more);
  guard = pool.acquire(key, options);
  return "held " + std::to_string(guard->fence());
}

std::string count(const hf::Pool& pool, std::istream& words) {
  std::string key;
  std::string path;
  int times = 0;
  words >> key >> path >> times;
  while (times-- > 0) {
    pool.run(key, [&] {
      std::fstream file{path};
      int number = 0;
      file >> number;
      file.clear();
      file.seekp(0) << number + 1;
    });
  }
  return "done";
}

[[noreturn]] void be_the_child(std::optional<hf::Locks>& locks, std::optional<hf::Guard>& guard) {
  const char* verdict = "the child could use its parent's Locks";
  try {
    (void)locks->try_acquire("other");
  } catch (const hf::InvalidArgument&) {
    verdict = guard->held() ? "the child thinks that it holds the lock" : "forked";
  }
  guard.reset();
  locks.reset();
  std::cout << verdict << '\n' << std::flush;
  for (;;) pause();
}

}  // namespace

// Takes the place of libc's.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {  // NOLINT(readability-*)
  const long result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += 3600 * skew_hours;
  return static_cast<int>(result);
}

int main(int /*count*/, char** arguments) {
  std::optional<hf::Locks> locks{
      std::in_place, arguments[1],
      hf::LockOptions{.wait = hf::forever, .lease = hf::parse_duration(arguments[3])}};
  const hf::Pool pool = locks->pool(arguments[2], {.label = "actor"});
  std::optional<hf::Guard> guard;
  for (std::string line; std::getline(std::cin, line); std::cout << std::flush) {
    std::istringstream words{line};
    std::string verb;
    words >> verb;
    try {
      if (verb == "hold") std::cout << hold(pool, words, guard) << '\n';
      if (verb == "check") std::cout << (guard->held() ? "held\n" : "lost\n");
      if (verb == "count") std::cout << count(pool, words) << '\n';
      if (verb == "fork" && fork() == 0) be_the_child(locks, guard);
      if (long hours = 0; verb == "skew" && words >> hours) {
        skew_hours = hours;
        std::cout << "skewed\n";
      }
      if (verb == "release") {
        guard->release();
        std::cout << "released\n";
      }
    } catch (const hf::LockLost&) {
      std::cout << "lost\n";
    }
  }
}
