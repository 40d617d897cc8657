#include "fanout/curl_easy.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/text.hpp"
#include "fanout/request.hpp"

namespace holdfast::fanout {
namespace {

constexpr std::size_t most_header_bytes = std::size_t{256} << 10;

Fault fault_of(CURLcode code) {
  switch (code) {
    case CURLE_URL_MALFORMAT:
      return Fault::malformed;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CLIENTCERT:
      return Fault::tls;
    case CURLE_BAD_CONTENT_ENCODING:
      return Fault::undecodable;
    default:
      return Fault::network;
  }
}

curl_socket_t open_socket(void* poller, curlsocktype /*purpose*/, curl_sockaddr* to) {
  return static_cast<Poller*>(poller)->open(to->family, to->socktype, to->protocol);
}

int close_socket(void* poller, curl_socket_t socket) {
  static_cast<Poller*>(poller)->close(socket);
  return 0;
}

}  // namespace

Easy::Easy(const HttpOptions& options, Poller& poller, bool& connected)
    : max_body_{options.max_body}, connected_{connected} {
  set(CURLOPT_PRIVATE, this);
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "holdfast");
  set(CURLOPT_ACCEPT_ENCODING, "");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_BUFFERSIZE, 64L << 10);
  set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(core::connect_timeout.count()));
  set(CURLOPT_QUICK_EXIT, 1L);  // or removing a handle waits for its DNS look-up
  set(CURLOPT_OPENSOCKETFUNCTION, &open_socket);
  set(CURLOPT_OPENSOCKETDATA, &poller);
  set(CURLOPT_CLOSESOCKETFUNCTION, &close_socket);
  set(CURLOPT_CLOSESOCKETDATA, &poller);
  set(CURLOPT_PREREQFUNCTION, &before_sending);
  set(CURLOPT_PREREQDATA, this);
  set(CURLOPT_HEADERFUNCTION, &receive<&Easy::add_header>);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, &receive<&Easy::add_body>);
  set(CURLOPT_WRITEDATA, this);
  if (!options.ca_file.empty()) set(CURLOPT_CAINFO, options.ca_file.c_str());
  // With a folder of authorities beside the file, each new connection would parse the file again.
  if (!options.ca_file.empty() || info<char*>(CURLINFO_CAINFO) != nullptr) {
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!options.cert_file.empty()) set(CURLOPT_SSLCERT, options.cert_file.c_str());
  if (!options.key_file.empty()) set(CURLOPT_SSLKEY, options.key_file.c_str());
  set(CURLOPT_KEYPASSWD, "");  // or OpenSSL asks on the terminal
}

Easy& Easy::of(CURL* handle) {
  void* self = nullptr;
  curl_easy_getinfo(handle, CURLINFO_PRIVATE, &self);
  return *static_cast<Easy*>(self);
}

void Easy::load(Exchange& exchange) {
  exchange_ = &exchange;
  header_bytes_ = 0;
  set(CURLOPT_URL, exchange.url.c_str());
  set(CURLOPT_FORBID_REUSE, 0L);
  // An HTTP/2 server that retires a connection turns away the requests that are on their way.
  // libcurl does not tell that from a lost reply, so what cannot be repeated takes HTTP/1.1.
  may_share_ = exchange.idempotent && same_name(exchange.url.substr(0, 6), "https:");
  set(CURLOPT_HTTP_VERSION, long{may_share_ ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1});
  set(CURLOPT_PIPEWAIT, may_share_ ? 1L : 0L);

  const std::string_view method = exchange.method;
  const bool has_body =
      !exchange.body.empty() || method == "POST" || method == "PUT" || method == "PATCH";
  set(CURLOPT_HTTPGET, 1L);
  set(CURLOPT_CUSTOMREQUEST, exchange.method.c_str());
  if (method == "HEAD") set(CURLOPT_NOBODY, 1L);
  if (has_body) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(exchange.body.size()));
    set(CURLOPT_POSTFIELDS, exchange.body.empty() ? "" : exchange.body.data());
  }

  // To libcurl, `Name;` is an empty header and `Name:` removes one of its own.
  headers_.reset();
  for (const auto* header : exchange.headers) {
    const auto& [name, value] = *header;
    append_header(core::trim(value).empty() ? name + ";" : fmt::format("{}: {}", name, value));
  }
  if (has_body) {
    append_header("Expect:");
    append_header("Content-Type:");
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
}

void Easy::flush_connection() const {
  curl_easy_pause(handle(), CURLPAUSE_RECV);
  curl_easy_pause(handle(), CURLPAUSE_CONT);
}

Exchange& Easy::conclude(CURLcode code) {
  Reply& reply = exchange_->reply;
  reply.response.status = static_cast<int>(info<long>(CURLINFO_RESPONSE_CODE));
  if (reply.response.status >= 300) {
    if (const char* target = info<char*>(CURLINFO_REDIRECT_URL)) reply.redirect = target;
    reply.retry_after = std::chrono::seconds{info<curl_off_t>(CURLINFO_RETRY_AFTER)};
  }
  if (code != CURLE_OK && reply.fault == Fault::none) {
    fail(fault_of(code), error_[0] != '\0' ? error_.data() : curl_easy_strerror(code));
  }
  return *exchange_;
}

void Easy::append_header(const std::string& line) {
  curl_slist* const list = allocated(curl_slist_append(headers_.get(), line.c_str()));
  if (!headers_) headers_.reset(list);
}

bool Easy::fail(Fault fault, std::string cause) {
  close_if_last();
  exchange_->reply.fault = fault;
  exchange_->reply.cause = std::move(cause);
  return false;
}

// When a reused connection dies without an answer, libcurl sends the request again on a new one.
int Easy::before_sending(void* self, char* /*ip*/, char* /*own_ip*/, int /*port*/, int own_port) {
  Easy& easy = *static_cast<Easy*>(self);
  if (easy.may_share_) easy.shared_port_ = own_port;
  if (easy.info<long>(CURLINFO_NUM_CONNECTS) > 0) easy.connected_ = true;
  if (std::exchange(easy.exchange_->reply.sent, true) && !easy.exchange_->idempotent) {
    easy.fail(Fault::network, "the connection closed before the response came");
    return CURL_PREREQFUNC_ABORT;
  }
  return CURL_PREREQFUNC_OK;
}

template <bool (Easy::*Add)(std::string_view)>
std::size_t Easy::receive(char* data, std::size_t /*one*/, std::size_t size, void* self) {
  Easy& easy = *static_cast<Easy*>(self);
  try {
    if ((easy.*Add)({data, size})) return size;
  } catch (const std::bad_alloc&) {
    easy.fail(Fault::too_large, "out of memory");
  }
  return CURL_WRITEFUNC_ERROR;
}

bool Easy::add_header(std::string_view line) {
  header_bytes_ += line.size();
  if (header_bytes_ > most_header_bytes) {
    return fail(Fault::too_large, "the response's headers are larger than 256 KiB");
  }
  Fields& headers = exchange_->reply.response.headers;
  if (line.starts_with("HTTP/")) {  // there may have been an interim response
    headers.clear();
    headers.reserve(8);
  } else if ((line.starts_with(' ') || line.starts_with('\t')) && !headers.empty()) {
    headers.back().second.append(" ").append(core::trim(line));
  } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
    headers.emplace_back(line.substr(0, colon), core::trim(line.substr(colon + 1)));
  }
  return true;
}

bool Easy::add_body(std::string_view piece) {
  std::string& body = exchange_->reply.response.body;
  std::size_t least = body.size() + piece.size();
  if (body.empty()) {
    const auto announced = info<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T);
    least = std::max(least, static_cast<std::size_t>(std::max<curl_off_t>(announced, 0)));
  }
  if (least > max_body_) {
    return fail(Fault::too_large,
                fmt::format("the body is larger than the limit of {} bytes (max_body)", max_body_));
  }
  if (body.empty()) body.reserve(least);
  body.append(piece);
  return true;
}

}  // namespace holdfast::fanout
