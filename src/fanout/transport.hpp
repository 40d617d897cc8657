// What Http needs of an HTTP library: single exchanges that never block. Redirects, retries and
// deadlines are built above it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <holdfast/http.hpp>

#include "core/wait.hpp"

namespace holdfast::fanout {

enum class Fault {
  none,
  network,    // worth another try
  tls,        // a certificate or key is at fault
  malformed,  // the URL is
  too_large,
  undecodable,
};

struct Reply {
  Response response;
  Fault fault = Fault::none;
  std::string cause;
  bool sent = false;     // the server may have seen the request
  std::string redirect;  // an absolute URL
  Duration retry_after;
};

/// One request and its reply.
struct Exchange {
  std::string url;
  std::string method;
  std::vector<const Fields::value_type*> headers;
  std::string_view body;
  bool idempotent = true;  // if not, it is never sent a second time

  Reply reply;
  void* handle = nullptr;  // the transport's own, while in flight
};

/// All but wake() is for one thread.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void begin(Exchange& exchange) = 0;
  /// Closes the connection or the stream of an exchange in flight.
  virtual void abort(Exchange& exchange) = 0;
  /// Makes progress, waiting for it until `deadline` or wake(). Adds what has ended to `ended`.
  virtual void poll(core::TimePoint deadline, std::vector<Exchange*>& ended) = 0;
  virtual void wake() = 0;
};

/// `options` outlives the transport.
std::unique_ptr<Transport> make_curl_transport(const HttpOptions& options);

}  // namespace holdfast::fanout
