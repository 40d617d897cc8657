#include <csignal>
#include <cstdlib>
#include <deque>
#include <iterator>
#include <thread>

#include <sys/resource.h>
#include <sysexits.h>

#include <holdfast/http.hpp>

#include "cli/arguments.hpp"
#include "cli/fanout_input.hpp"
#include "cli/fanout_output.hpp"
#include "cli/interrupt.hpp"
#include "cli/merger.hpp"
#include "cli/progress.hpp"
#include "cli/report.hpp"

namespace holdfast::cli {
namespace {

constexpr int default_jobs = 16;

std::string with_place(const Entry& entry, const std::string& message) {
  return entry.place.empty() ? message : entry.place + ": " + message;
}

// Reads a file once before anything is sent, so that a typo does not leave a job half done.
std::optional<std::size_t> survey(Entries& entries, bool keep_going) {
  if (!entries.can_rewind()) return std::nullopt;
  std::size_t count = 0;
  for (; const auto entry = entries.next(); ++count) {
    if (!entry->problem.empty() && !keep_going) {
      throw InvalidArgument{with_place(*entry, entry->problem)};
    }
  }
  entries.rewind();
  return count;
}

class Job {
 public:
  explicit Job(const FanoutArguments& arguments)
      : keep_going_{arguments.keep_going},
        entries_{arguments},
        progress_{survey(entries_, keep_going_)} {
    if (arguments.merge) merger_.emplace();
  }

  int run(Http& http, const std::stop_token& stop) {
    std::vector<ItemReport> cut_writes;
    const auto on_error = [&](const ItemReport& item) {
      if (item.state == ItemState::cancelled) cut_writes.push_back(item);
    };
    const FanOutOptions options{.stop = stop, .on_error = on_error, .fail_fast = !keep_going_};
    const auto requests = std::ranges::subrange(Cursor{this}, std::default_sentinel);
    const auto sink = [this](const auto& outcome) { take(outcome); };
    try {
      if (merger_) {
        http.for_each(requests, array_elements, sink, options);
      } else {
        http.for_each(requests, sink, options);
      }
    } catch (const Error& error) {
      // What ended the call has been reported, unless it is a signal or stdout has failed.
      if (status_ == 0 || !waiting_.empty() || exit_status(error) > 128) {
        fail(error.what(), exit_status(error));
      }
    }
    for (const ItemReport& item : cut_writes) {
      if (item.index >= written_) fail(item.message(), EX_IOERR);  // stdout failed before its turn
    }
    if (input_error_) fail(input_error_->what(), exit_status(*input_error_));
    if (!stop.stop_requested() && waiting_.empty()) list_the_rest();
    progress_.hide();
    if (merger_ && status_ == 0) merger_->print_all();
    return status_;
  }

 private:
  // The input as for_each reads it: once, with an empty element whenever a pipe has nothing yet.
  struct Cursor {
    using value_type = std::optional<Request>;
    using difference_type = std::ptrdiff_t;

    value_type operator*() const { return job->pull(); }
    Cursor& operator++() { return *this; }
    void operator++(int) {}
    bool operator==(std::default_sentinel_t /*end*/) const { return !job->has_more(); }

    Job* job;
  };

  [[nodiscard]] bool has_more() const { return !entries_.ended() && !input_error_; }

  // Bad input ends the reading, and lets the calls that are under way finish.
  std::optional<Request> pull() {
    try {
      std::optional<Entry> entry = entries_.next();
      if (!entry) return std::nullopt;
      if (!entry->problem.empty() && !keep_going_) {
        throw InvalidArgument{with_place(*entry, entry->problem)};
      }
      waiting_.push_back({{.url = entry->request.url}, entry->place, entry->problem});
      // An empty request fails in its turn, unsent.
      return entry->problem.empty() ? std::move(entry->request) : Request{};
    } catch (const InvalidArgument& error) {
      input_error_ = error;
      return std::nullopt;
    }
  }

  template <class Result>
  void take(const Outcome<Result>& outcome) {
    const Entry& entry = waiting_.front();
    try {
      write(entry, outcome.value());
    } catch (const Error& error) {
      if (outcome.ok()) throw;
      write_failure(entry, outcome.state, error);
    }
    waiting_.pop_front();
    ++written_;
    progress_.count(outcome.state);
  }

  void write(const Entry& /*entry*/, const std::string& elements) { merger_->add(elements); }

  void write(const Entry& entry, const Response& response) {
    write_line(entry, ItemState::ok, &response, {});
  }

  void write_failure(const Entry& entry, ItemState state, const Error& error) {
    const int status = exit_status(error);
    const bool real = state == ItemState::failed || status == EX_IOERR;
    const std::string message = entry.problem.empty() ? error.what() : entry.problem;
    const auto* const refusal = dynamic_cast<const HttpError*>(&error);
    write_line(entry, state, refusal != nullptr ? &refusal->response() : nullptr,
               real ? message : "");
    if (real) fail(with_place(entry, message), status);
  }

  void write_line(const Entry& entry, ItemState state, const Response* response,
                  const std::string& error) {
    if (merger_) return;
    progress_.hide_for_data();
    print(json_line(entry.request.url, state, response, error));
  }

  void list_the_rest() {
    while (entries_.can_rewind() && has_more() && !merger_) {
      if (const auto entry = entries_.next())
        write_line(*entry, ItemState::not_started, nullptr, {});
    }
  }

  // The first failure gives the status. But after a write whose outcome is unknown, no status may
  // suggest that running the job again is safe.
  void fail(const std::string& message, int status) {
    progress_.hide();
    note(message);
    if (status_ == 0 || status == EX_IOERR || (status > 128 && status_ != EX_IOERR))
      status_ = status;
  }

  bool keep_going_;
  Entries entries_;
  Progress progress_;
  std::optional<Merger> merger_;
  std::deque<Entry> waiting_;  // pulled, and not yet written
  std::optional<InvalidArgument> input_error_;
  std::size_t written_ = 0;
  int status_ = 0;
};

void allow_many_sockets() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// After a signal the transfers close at once, but the output may be stuck behind its reader.
void exit_soon() {
  std::thread{[] {
    std::this_thread::sleep_for(std::chrono::seconds{5});
    std::_Exit(128 + Interrupt::caught());
  }}.detach();
}

}  // namespace

int execute(const FanoutArguments& arguments) {
  (void)std::signal(SIGPIPE, SIG_DFL);  // a closed pipe ends the command quietly
  allow_many_sockets();
  if (arguments.ca_file == "") throw InvalidArgument{"--cacert is empty; name a PEM file"};
  Http http{{.limit = arguments.jobs.value_or(default_jobs),
             .timeout = arguments.timeout.value_or(HttpOptions{}.timeout),
             .retries = arguments.retries,
             .headers = read_headers(arguments.headers),
             .ca_file = arguments.ca_file.value_or("")}};
  Job job{arguments};
  const Interrupt interrupt;
  const std::stop_callback on_signal{interrupt.stop_token(), exit_soon};
  return job.run(http, interrupt.stop_token());
}

}  // namespace holdfast::cli
