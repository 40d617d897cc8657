// One request from its start to its outcome, through redirects and retries. It decides what the
// next exchange is, and does no I/O.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "core/wait.hpp"
#include "fanout/transport.hpp"

namespace holdfast::fanout {

class Transfer : public Exchange {
 public:
  enum class Step {
    send,   // the exchange is ready
    pause,  // until resume_at(), then send
    end,    // `error` or the reply's response is the outcome
  };

  /// Both arguments outlive the transfer.
  Transfer(const Request& request, const HttpOptions& options)
      : request_{request}, options_{options} {}

  Step start(core::TimePoint now);
  /// Judges the reply. No pause reaches past `call_deadline`.
  Step replied(core::TimePoint now, core::TimePoint call_deadline);
  /// Sends after a pause. Time spent waiting for a slot since then is given back.
  Step resume(core::TimePoint now);
  /// Ends the transfer because its deadline has passed.
  void expire();
  /// Ends the transfer because its call was halted.
  void cancel(std::exception_ptr excuse);

  [[nodiscard]] core::TimePoint deadline() const { return deadline_; }
  [[nodiscard]] core::TimePoint resume_at() const { return resume_at_; }
  /// Of the last response, or 0.
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] bool may_have_written() const { return writes_ && (sent_ || reply.sent); }

  std::exception_ptr error;

 private:
  Step attempt();
  Step follow_redirect();
  bool plan_retry(core::TimePoint now, core::TimePoint call_deadline);
  Step fail_by_fault();
  Step refuse(std::string_view problem);
  template <class Type>
  Step fail(std::string_view problem);
  [[nodiscard]] std::string describe(std::string_view problem) const;
  [[nodiscard]] Duration timeout() const { return request_.timeout.value_or(options_.timeout); }

  const Request& request_;
  const HttpOptions& options_;
  core::TimePoint deadline_ = core::never;
  core::TimePoint resume_at_;
  core::Backoff backoff_{std::chrono::milliseconds{100}, std::chrono::seconds{5}};
  int attempts_ = 0;
  int redirects_ = 0;
  int status_ = 0;
  bool repeatable_ = false;
  bool writes_ = false;
  bool sent_ = false;
};

}  // namespace holdfast::fanout
