// libcurl's multi interface with nothing on top: the most that Http could reach.
#include <memory>
#include <stdexcept>
#include <vector>

#include <curl/curl.h>

#include "harness/driver.hpp"

namespace holdfast::bench {
namespace {

class BareCurl {
 public:
  explicit BareCurl(const Setting& setting)
      : url_{setting.text("url")},
        limit_{setting.number("limit")},
        items_{static_cast<std::size_t>(setting.number("items"))},
        bytes_{static_cast<std::size_t>(setting.number("bytes"))} {
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, 256L);
    for (int i = 0; i < limit_; ++i) {
      CURL* const easy = handles_.emplace_back(curl_easy_init(), curl_easy_cleanup).get();
      curl_easy_setopt(easy, CURLOPT_URL, url_.c_str());
      curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
      curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &append);
    }
  }

  void fan_out() {
    std::vector<std::string> bodies(items_);
    std::size_t started = 0;
    const auto start = [&](CURL* easy) {
      if (started == items_) return;
      bodies[started].reserve(bytes_);
      curl_easy_setopt(easy, CURLOPT_WRITEDATA, &bodies[started++]);
      curl_multi_add_handle(multi_.get(), easy);
    };
    for (const auto& easy : handles_) start(easy.get());
    for (std::size_t done = 0; done < items_;) {
      int ignored = 0;
      curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr);
      curl_multi_perform(multi_.get(), &ignored);
      for (; const CURLMsg* message = curl_multi_info_read(multi_.get(), &ignored); ++done) {
        CURL* const easy = message->easy_handle;
        curl_multi_remove_handle(multi_.get(), easy);
        start(easy);
      }
    }
    for (const std::string& body : bodies) {
      if (body.size() != bytes_) throw std::runtime_error{"a body is wrong"};
    }
  }

 private:
  static std::size_t append(char* data, std::size_t /*one*/, std::size_t size, void* body) {
    static_cast<std::string*>(body)->append(data, size);
    return size;
  }

  std::string url_;
  int limit_;
  std::size_t items_;
  std::size_t bytes_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::vector<std::unique_ptr<CURL, void (*)(CURL*)>> handles_;
};

OperationMaker bare_curl(const Setting& setting) {
  return [&setting](int /*thread*/) {
    return [curl = std::make_shared<BareCurl>(setting)](Lap&) { curl->fan_out(); };
  };
}

const Driver driver{"libcurl", bare_curl};

}  // namespace
}  // namespace holdfast::bench
