#include <csignal>

#include <fmt/core.h>

#include "cli/command.hpp"
#include "core/text.hpp"
#include "support/certificates.hpp"
#include "support/expect.hpp"
#include "support/http_server.hpp"
#include "support/nginx.hpp"

namespace holdfast::test {
namespace {

using testing::HasSubstr;
using testing::Not;

struct FanoutCommand : testing::Test {
  static Words command(Words words) {
    words.insert(words.begin(), "fanout");
    return holdfast(words);
  }
  static Finished fanout(const Words& words, std::string_view input = {}) {
    return run(command(words), input);
  }

  [[nodiscard]] std::string url(std::string_view target) const { return server.url(target); }
  [[nodiscard]] std::string ok_line(std::string_view target) const {
    return fmt::format(R"({{"url":"{}","outcome":"ok","status":200,"body":"{}"}})"
                       "\n",
                       url(target), target);
  }
  [[nodiscard]] std::string post_line(std::string_view target) const {
    return fmt::format(R"({{"url": "{}", "method": "POST"}})"
                       "\n",
                       url(target));
  }

  static Words outcomes(const Finished& finished) {
    Words all;
    for (const std::string_view line : core::split(core::trim(finished.out), '\n')) {
      all.emplace_back(core::split(line, '"').at(7));
    }
    return all;
  }

  HttpServer server;
  TempDir folder;
};

TEST_F(FanoutCommand, PrintsALineForEachUrlInOrderAndNoProgress) {
  const Finished finished = fanout({url("/a"), url("/b"), url("/c")});
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.out, ok_line("/a") + ok_line("/b") + ok_line("/c"));
  EXPECT_EQ(finished.err, "");
}

TEST_F(FanoutCommand, ReadsRequestsAndHeadersAsPeopleSaveThem) {
  const std::string headers = folder.write("headers", "\xEF\xBB\xBFX-A : 1 \r\n\r\nX-B:shared\r\n");
  const std::string input = folder.write(
      "input",
      fmt::format("\xEF\xBB\xBF {} \r\n\r\n# note\r"
                  R"({{"url":"{}","method":"put","headers":{{"x-b":"own"}},"body":"a\nb"}})",
                  url("/a"), url("/b")));
  const Finished finished = fanout({"-j1", "-H", "@" + headers, "-H", "X-C: 3", "--input", input});
  EXPECT_EQ(finished.out, ok_line("/a") + ok_line("/b")) << finished.err;
  const auto seen = server.received();
  ASSERT_EQ(seen.size(), 2);
  EXPECT_THAT(seen[0].head, HasSubstr("X-A: 1\r\nX-B: shared\r\nX-C: 3\r\n"));
  EXPECT_THAT(seen[1].head, AllOf(HasSubstr("x-b: own"), Not(HasSubstr("shared"))));
  EXPECT_EQ(seen[1].method + seen[1].body, "PUTa\nb");
}

TEST_F(FanoutCommand, KeepsBytesControlsAndPasswordsOutOfItsOutput) {
  server.on("/bytes", http_reply(200, std::string{"\xff\0>b", 4}));
  server.on("/controls", http_reply(200, "\x1b\x7f\xc2\x9b\xc3\xa9"));
  const Finished finished = fanout({"--keep-going", url("/bytes"), url("/controls"),
                                    url("/at?a=b@c"), "http://ada:secret@" + url("/fail").substr(7),
                                    "http://ada:sec/secret@" + url("/").substr(7)});
  EXPECT_THAT(finished.out, HasSubstr(R"("body_base64":"/wA+Yg==")"));
  EXPECT_THAT(finished.out, HasSubstr("\"body\":\"\\u001b\\u007f\\u009b\xc3\xa9\""));
  EXPECT_THAT(finished.out, AllOf(HasSubstr(ok_line("/at?a=b@c")), HasSubstr("ada:***@127")));
  EXPECT_THAT(finished.out + finished.err, Not(HasSubstr("secret")));
}

TEST_F(FanoutCommand, AFailureClosesTheRestAndListsEveryRequest) {
  server.once_hanging(1, "/late", http_reply(404, "gone"));
  Words words{"-j", "2", url("/hang"), url("/late")};
  Words expected{"cancelled", "failed"};
  words.resize(4 + 20, url("/never"));
  expected.resize(2 + 20, "not_started");
  const Finished finished = fanout(words);
  EXPECT_EQ(finished.status, 1);
  EXPECT_EQ(outcomes(finished), expected);
  EXPECT_THAT(finished.out, HasSubstr(R"("status":404,"body":"gone")"));
  EXPECT_EQ(finished.err, "holdfast: GET '" + url("/late") + "': the server answered 404\n");
  EXPECT_EQ(server.count("/never"), 0);
}

TEST_F(FanoutCommand, KeepsGoingPastFailuresAndBadLines) {
  const Finished finished = fanout({"--keep-going", "--retries", "1", "--input", "-"},
                                   url("/fail") + "\r\n\r\n{oops\r\n" + url("/a"));
  EXPECT_EQ(finished.status, 1);
  EXPECT_EQ(outcomes(finished), (Words{"failed", "failed", "ok"}));
  EXPECT_THAT(finished.err, AllOf(HasSubstr("line 1: GET"), HasSubstr("line 3: malformed JSON")));
  EXPECT_EQ(server.count("/fail"), 2);
}

TEST_F(FanoutCommand, ABadLineInAFileIsNamedBeforeAnythingIsSent) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"example.invalid", "must start with http"},
      {R"({"url": "http://x.invalid", "headers": {"Key": "secret)", "malformed JSON at byte"},
      {R"({"method": "GET"})", "\"url\" must be"},
      {R"({"url": "http://x.invalid", "header": {}})", "unknown key 'header'"},
      {R"({"url": "http://x.invalid", "body": 1e999})", "malformed JSON"},
      {R"({"url": "http://x.invalid", "headers": {"Key": "secret\n"}})", "line break"},
      {R"({"url":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}", "must be"},
      {"[1]", "JSON array"},
      {std::string{"h\0t\0", 4}, "not UTF-8"},
  };
  for (const auto& [line, problem] : cases) {
    const Finished finished = fanout({"--input", folder.write("in", post_line("/a") + line)});
    EXPECT_EQ(finished.status, 64);
    EXPECT_THAT(finished.err,
                AllOf(HasSubstr("line 2: "), HasSubstr(problem), Not(HasSubstr("secret"))));
  }
  EXPECT_TRUE(server.received().empty());
}

TEST_F(FanoutCommand, ABadLineInAPipeLetsTheEarlierCallsFinish) {
  const Finished finished = fanout({"--input", "-"}, post_line("/a") + "oops\n" + post_line("/b"));
  EXPECT_EQ(finished.status, 64);
  EXPECT_EQ(finished.out, ok_line("/a"));
  EXPECT_THAT(finished.err, HasSubstr("stdin, line 2"));
}

TEST_F(FanoutCommand, AnswersEachLineWhileStdinStaysOpenAndEndsAtAFailure) {
  Process process{command({"--input", "-"})};
  for (const char* target : {"/a", "/b"}) {
    process.write(url(target) + "\n");
    EXPECT_EQ(process.read_line() + "\n", ok_line(target));
  }
  process.write(url("/fail") + "\n");
  EXPECT_EQ(process.wait(), 1);
}

TEST_F(FanoutCommand, MergesArraysExactlyOrPrintsNothing) {
  server.on("/a", http_reply(200, " [1, 12345678901234567890123.10]\n"));
  server.on("/empty", http_reply(200, "[ ]"));
  server.on("/b", http_reply(200, R"([{"k":["]"]}])"));
  server.on("/object", http_reply(200, "{}"));
  server.on("/cut", http_reply(200, "[1,]"));
  EXPECT_EQ(fanout({"--merge", url("/empty"), url("/a"), url("/empty"), url("/b")}).out,
            "[1, 12345678901234567890123.10,{\"k\":[\"]\"]}]\n");
  EXPECT_EQ(fanout({"--merge", "--input", "-"}).out, "[]\n");
  for (const char* bad : {"/object", "/cut", "/fail"}) {
    const Finished finished = fanout({"--merge", "--keep-going", url("/a"), url(bad)});
    EXPECT_EQ(finished.status, 1);
    EXPECT_EQ(finished.out, "");
    EXPECT_THAT(finished.err, HasSubstr(bad));
  }
}

TEST_F(FanoutCommand, ExitsWithTheStatusOfItsFailure) {
  EXPECT_EQ(fanout({}).status, 64);
  EXPECT_EQ(fanout({"-j", "0", url("/")}).status, 64);
  const Finished bad_header = fanout({"-H", "Bearer secret", url("/")});
  EXPECT_EQ(bad_header.status, 64);
  EXPECT_THAT(bad_header.err, Not(HasSubstr("secret")));
  EXPECT_EQ(fanout({fmt::format("http://127.0.0.1:{}", free_port())}).status, 69);
  EXPECT_EQ(fanout({"--keep-going", "--input", "-"}, url("/drop\n") + post_line("/drop")).status,
            74);
  EXPECT_EQ(fanout({"--timeout", "50ms", url("/hang")}).status, 75);
  EXPECT_EQ(fanout({"--input", folder / "absent"}).status, 78);
  EXPECT_EQ(fanout({"--input", folder.path()}).status, 78);
  const Finished full =
      run({"sh", "-c", R"("$0" fanout "$1" >/dev/full)", HOLDFAST_COMMAND, url("/")});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("cannot write to stdout"));
}

TEST_F(FanoutCommand, AWriteThatAFullDiskCutShortIsReported) {
  server.once_hanging(1, "/first", http_reply(200));
  const Finished finished =
      run({"sh", "-c", R"("$0" fanout --input - >/dev/full)", HOLDFAST_COMMAND},
          url("/first") + '\n' + post_line("/hang"));
  EXPECT_EQ(finished.status, 74);
  EXPECT_THAT(finished.err, HasSubstr("whether it took effect"));
}

TEST_F(FanoutCommand, AMergeErrorLeavesOutTheUser) {
  const Finished finished = fanout({"--merge", url("/text").insert(7, "token@")});
  EXPECT_THAT(finished.err, testing::AllOf(HasSubstr("not a JSON array"), Not(HasSubstr("token"))));
}

TEST_F(FanoutCommand, TrustsAPrivateAuthorityOnlyWhenTold) {
  const Certificates& files = certificates();
  const Nginx nginx{fmt::format("ssl_certificate {}; ssl_certificate_key {}; return 204;",
                                files.server_cert, files.server_key),
                    "ssl"};
  EXPECT_EQ(fanout({nginx.url("/")}).status, 78);
  EXPECT_EQ(fanout({"--cacert", files.ca, nginx.url("/")}).status, 0);
}

TEST_F(FanoutCommand, CtrlCClosesTheTransfers) {
  Process process{command({"--input", "-"})};
  process.write(url("/hang\n") + url("/hang\n"));
  ASSERT_TRUE(eventually([&] { return server.hung() == 2; }));
  process.signal(SIGINT);
  EXPECT_EQ(process.wait(), 130);
  EXPECT_EQ(outcomes(process.finish()), (Words{"cancelled", "cancelled"}));
  EXPECT_TRUE(eventually([&] { return server.closed() == 2; }));
}

TEST_F(FanoutCommand, ASignalEndsItWhileNobodyReadsItsOutput) {
  server.once_hanging(1, "/large", http_reply(200, std::string(1 << 20, 'x')));
  Process process{command({url("/large"), url("/hang")})};
  ASSERT_TRUE(eventually([&] { return server.hung() == 1; }));
  std::this_thread::sleep_for(std::chrono::milliseconds{200});
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait(), 143);
}

TEST_F(FanoutCommand, AClosedPipeEndsItQuietly) {
  constexpr const char* line =
      R"(trap '' PIPE; yes "$1" 2>/dev/null | "$0" fanout --input - | head -1; exit ${PIPESTATUS[1]})";
  const Finished finished = run({"bash", "-c", line, HOLDFAST_COMMAND, url("/a")});
  EXPECT_EQ(finished.status, 141);
  EXPECT_EQ(finished.out, ok_line("/a"));
  EXPECT_EQ(finished.err, "");
}

TEST_F(FanoutCommand, ShowsProgressOnATerminal) {
  const Finished finished =
      run({"script", "-qec", R"("$program" fanout "$url" "$url")", "/dev/null"}, {},
          {.environment = {"program=" HOLDFAST_COMMAND, "url=" + url("/a"), "SHELL=/bin/sh"}});
  EXPECT_THAT(finished.out, HasSubstr("1 of 2 done, 0 failed"));
}

}  // namespace
}  // namespace holdfast::test
