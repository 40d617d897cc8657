// A service that answers each request by joining 19 upstream lists, fetched 5 at a time on one
// shared Http. If an upstream fails, the others are closed and the client hears why.
//
//   aggregate        starts the upstreams and the service, tries it out, and exits
//   aggregate PORT   serves /choices and /choices?broken=7 until Enter is pressed
#include <charconv>
#include <chrono>
#include <iostream>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <holdfast/http.hpp>

#include "../common/server.hpp"

namespace hf = holdfast;
using namespace std::chrono_literals;

namespace {

constexpr int lists = 19;

// Stands in for the other services: /lists/7 has two choices, and takes 20 ms to think of them.
example::Reply upstream(const std::string& path) {
  const std::string number = path.substr(path.rfind('/') + 1);
  if (path.ends_with("?broken=" + number.substr(0, number.find('?')))) return {503, "down\n"};
  std::this_thread::sleep_for(20ms);
  const std::string name = "choice-" + number.substr(0, number.find('?'));
  return {200, name + "a\n" + name + "b\n"};
}

std::vector<std::string> parse_choices(const hf::Response& response) {
  std::vector<std::string> choices;
  std::istringstream lines{response.body};
  for (std::string line; std::getline(lines, line);) choices.push_back(line);
  return choices;
}

// Runs once per inbound request, on many threads at once.
example::Reply aggregate(hf::Http& http, const std::string& base, const std::string& path) {
  constexpr std::string_view with_fault = "/choices?broken=";
  if (path != "/choices" && !path.starts_with(with_fault)) return {404, "try /choices\n"};

  std::vector<hf::Request> requests(lists);
  for (int number = 0; hf::Request & request : requests) {
    request.url = base + "/lists/" + std::to_string(++number);
    if (path.starts_with(with_fault)) request.query = {{"broken", path.substr(with_fault.size())}};
  }
  try {
    auto parts = http.fan_out(requests, parse_choices, {.limit = 5, .timeout = 20s});
    std::string body;
    for (const std::string& choice : hf::flatten(std::move(parts))) body += choice + "\n";
    return {200, body};
  } catch (const hf::TimedOut& error) {
    return {504, std::string{error.what()} + "\n"};
  } catch (const hf::Error& error) {
    return {502, std::string{error.what()} + "\n"};
  }
}

// Asks the service three times at once. An upstream of the second request is down.
bool try_out(const std::string& service) {
  const std::vector urls{service + "/choices", service + "/choices?broken=7", service + "/choices"};
  std::vector<std::size_t> counts;
  for (const auto& outcome : hf::Http{}.fan_out_settled(urls, parse_choices)) {
    std::cout << "GET " << urls[outcome.index] << ": ";
    try {
      counts.push_back(outcome.value().size());
      std::cout << counts.back() << " choices\n";
    } catch (const hf::HttpError& error) {
      std::cout << error.status() << ", " << error.response().body;
    }
  }
  return counts == std::vector<std::size_t>(2, std::size_t{2} * lists);
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint16_t port = 0;
  const std::string_view word = argc > 1 ? argv[1] : "0";
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), port);
  if (argc > 2 || error != std::errc{} || *end != '\0') {
    std::cerr << "usage: aggregate [PORT]\n";
    return 64;
  }

  const example::Server upstreams{upstream};
  hf::Http http{{.limit = 64}};
  const example::Server service{
      [&](const std::string& path) { return aggregate(http, upstreams.url(), path); }, port};
  if (argc == 1) return try_out(service.url()) ? 0 : 1;

  std::cout << "Serving " << service.url() << "/choices. Press Enter to stop.\n" << std::flush;
  std::cin.get();
} catch (const std::exception& error) {
  std::cerr << "aggregate: " << error.what() << "\n";
  return 1;
}
