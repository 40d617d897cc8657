// Fan-out beside Go's errgroup and a Java thread pool.
#include <memory>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>

#include <holdfast/http.hpp>

#include "harness/workload.hpp"
#include "support/nginx.hpp"

namespace holdfast::bench {
namespace {

using namespace std::chrono_literals;

void require(bool condition, const char* failure) {
  if (!condition) throw std::runtime_error{failure};
}

const Driver http_driver{
    "http", [](const Setting& setting) {
      return [&setting, http = std::make_shared<Http>()](int /*thread*/) {
        const std::vector<Request> requests(static_cast<std::size_t>(setting.number("items")),
                                            {.url = setting.text("url")});
        return [http, requests, limit = setting.number("limit"),
                bytes = setting.number("bytes")](Lap&) {
          const std::vector<Response> responses = http->fan_out(requests, {.limit = limit});
          require(responses.size() == requests.size(), "a response is missing");
          for (const Response& response : responses) {
            require(std::ssize(response.body) == bytes, "a body is wrong");
          }
        };
      };
    }};

const Driver tasks_driver{
    "tasks", [](const Setting& setting) {
      return [&setting, workers = std::make_shared<Executor>()](int /*thread*/) {
        return [workers, items = setting.number("items"), limit = setting.number("limit")](Lap&) {
          const auto task = [](int item) { return spin(1us), 2 * item; };
          const auto results = workers->fan_out(std::views::iota(0, items), task, {.limit = limit});
          require(std::ssize(results) == items, "a result is missing");
          for (int item = 0; const int result : results)
            require(result == 2 * item++, "a result is wrong");
        };
      };
    }};

Stage serve(int bytes) {
  const auto nginx = std::make_shared<test::Nginx>();
  nginx->folder().write("body", std::string(static_cast<std::size_t>(bytes), 'x'));
  return {{{"url", nginx->url("/body")}, {"bytes", std::to_string(bytes)}}, nginx};
}

Arguments sizes(int items, int limit) {
  return {{"items", std::to_string(items)}, {"limit", std::to_string(limit)}};
}

Workload calls(std::string id, int items, int limit, int bytes, std::vector<Target> targets) {
  return {.id = std::move(id),
          .title = fmt::format("{} calls of {} bytes to nginx, limit {}", items, bytes, limit),
          .arguments = sizes(items, limit),
          .stage = [bytes] { return serve(bytes); },
          .contenders = {{"holdfast", Language::cpp, "http"},
                         {"Java HttpClient", Language::java, "HttpPool"},
                         {"Go errgroup", Language::go, "errgroup-http"}},
          .targets = std::move(targets),
          .units = static_cast<double>(items)};
}

Workload tasks(int items, int limit) {
  return {.id = fmt::format("E1-{}", items),
          .title = fmt::format("{} tasks of 1 us, limit {}", items, limit),
          .arguments = sizes(items, limit),
          .contenders = {{"holdfast", Language::cpp, "tasks"},
                         {"Go errgroup", Language::go, "errgroup-tasks"}},
          .targets = {Target::times(1)},
          .units = static_cast<double>(items)};
}

const std::vector<Target> http_targets{Target::times(4, {"Java HttpClient"}),
                                       Target::times(1.3, {"Go errgroup"})};

const Workloads workloads{{
    calls("H1-19", 19, 5, 200, http_targets),
    calls("H1-1000", 1000, 64, 200, http_targets),
    calls("H1-10MB", 19, 5, 10'000'000, {}),
    tasks(19, 5),
    tasks(100'000, 32),
}};

}  // namespace
}  // namespace holdfast::bench
