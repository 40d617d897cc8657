#include "fanout/transfer.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/among.hpp"
#include "core/text.hpp"
#include "fanout/request.hpp"

namespace holdfast::fanout {
namespace {

// A server that asks for a longer pause is not waited for, whatever the timeout.
constexpr Duration longest_pause = std::chrono::minutes{5};

bool only_reads(std::string_view method) {
  return core::among(method, {"GET", "HEAD", "OPTIONS", "TRACE"});
}

}  // namespace

Transfer::Step Transfer::start(core::TimePoint now) {
  try {
    validate(request_);
  } catch (const InvalidArgument&) {
    error = std::current_exception();
    return Step::end;
  }
  const std::string first_method = method_of(request_);
  const bool reads = only_reads(first_method);
  repeatable_ = request_.idempotent.value_or(reads || core::among(first_method, {"PUT", "DELETE"}));
  writes_ = !reads || !repeatable_;
  deadline_ = core::after(now, timeout());
  const Step step = attempt();
  if (deadline_ > now) return step;
  expire();
  return Step::end;
}

Transfer::Step Transfer::resume(core::TimePoint now) {
  deadline_ = core::after(deadline_, now - resume_at_);
  return attempt();
}

Transfer::Step Transfer::attempt() {
  ++attempts_;
  redirects_ = 0;
  url = url_of(request_);
  method = method_of(request_);
  body = request_.body;
  idempotent = repeatable_;
  headers.clear();
  for (const auto& header : options_.headers) {
    const auto replaces = [&](const auto& own) { return same_name(own.first, header.first); };
    if (std::ranges::none_of(request_.headers, replaces)) headers.push_back(&header);
  }
  for (const auto& header : request_.headers) headers.push_back(&header);
  reply = {};
  return Step::send;
}

Transfer::Step Transfer::replied(core::TimePoint now, core::TimePoint call_deadline) {
  sent_ = sent_ || reply.sent;
  status_ = reply.response.status;
  reply.response.url = url;
  reply.response.attempts = attempts_;

  const bool passing =
      reply.fault == Fault::network || core::among(status_, {408, 429, 500, 502, 503, 504});
  if (passing && plan_retry(now, call_deadline)) return Step::pause;
  if (reply.fault != Fault::none) return fail_by_fault();
  if (status_ >= 400) return refuse(fmt::format("the server answered {}", status_));
  if (core::among(status_, {301, 302, 303, 307, 308}) && !reply.redirect.empty() &&
      options_.max_redirects > 0) {
    return follow_redirect();
  }
  return Step::end;
}

bool Transfer::plan_retry(core::TimePoint now, core::TimePoint call_deadline) {
  if (!repeatable_ || attempts_ > request_.retries.value_or(options_.retries) ||
      reply.retry_after > longest_pause) {
    return false;
  }
  resume_at_ = now + reply.retry_after.chrono() + backoff_.next().chrono();
  if (resume_at_ >= std::min(deadline_, call_deadline)) return false;
  reply = {};
  return true;
}

// libcurl could follow redirects itself, but would carry most headers to any origin.
Transfer::Step Transfer::follow_redirect() {
  if (++redirects_ > options_.max_redirects) {
    return refuse(fmt::format("more than {} redirects; use the final URL, or raise max_redirects",
                              options_.max_redirects));
  }
  std::string target;
  for (const char c : core::split_once(reply.redirect, '#').first) {
    const std::string_view byte{&c, 1};
    target += c == ' ' || (c & 0x80) != 0 ? core::percent_encode(byte) : std::string{byte};
  }
  const std::string from = origin_of(url);
  const std::string to = origin_of(target);
  std::string_view problem = url_problem(target);
  if (problem.empty() && from.starts_with("https:") && !to.starts_with("https:")) {
    problem = "would drop TLS";
  }
  if (!problem.empty()) {
    return refuse(fmt::format("refused a redirect: {} {}", display_url(target), problem));
  }

  const bool becomes_get = status_ == 303 ? method != "HEAD" : status_ < 303 && method == "POST";
  if (becomes_get) {
    method = "GET";
    body = {};
    idempotent = true;
  }
  std::erase_if(headers, [&](const auto* header) {
    const bool describes_body =
        same_name(header->first, "Content-Type") || same_name(header->first, "Content-Encoding");
    return describes_body ? body.empty() : from != to;
  });
  url = std::move(target);
  reply = {};
  return Step::send;
}

Transfer::Step Transfer::fail_by_fault() {
  const std::string cause = printable(reply.cause);
  switch (reply.fault) {
    case Fault::too_large:
      reply.response.body = std::string{};
      return refuse(cause);
    case Fault::undecodable:
      return refuse(cause);
    case Fault::malformed:
      return fail<InvalidArgument>(cause);
    case Fault::tls:
      return fail<ConfigError>(cause + "; check the host name, the CA and the client certificate");
    default:
      return fail<Unavailable>(cause);
  }
}

void Transfer::expire() {
  fail<TimedOut>(fmt::format("no full response within the timeout of {}", to_string(timeout())));
}

void Transfer::cancel(std::exception_ptr excuse) {
  if (may_have_written()) {
    fail<Cancelled>("stopped before the response came");
  } else {
    error = std::move(excuse);
  }
}

Transfer::Step Transfer::refuse(std::string_view problem) {
  error = std::make_exception_ptr(HttpError{describe(problem), std::move(reply.response)});
  return Step::end;
}

template <class Type>
Transfer::Step Transfer::fail(std::string_view problem) {
  const std::string text = describe(problem);
  error = may_have_written()
              ? std::make_exception_ptr(OutcomeUnknown{
                    text + "; the request was sent, so find out whether it took effect"})
              : std::make_exception_ptr(Type{text});
  return Step::end;
}

std::string Transfer::describe(std::string_view problem) const {
  return fmt::format("{} {}{}{}: {}", method_of(request_), display_url(request_.url),
                     redirects_ > 0 ? ", redirected to " + display_url(url) : "",
                     attempts_ > 1 ? fmt::format(", attempt {}", attempts_) : "", problem);
}

}  // namespace holdfast::fanout
