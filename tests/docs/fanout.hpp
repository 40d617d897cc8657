// The stand-in names of docs/fanout.md.
#pragma once

#include <chrono>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <holdfast/http.hpp>
#include <holdfast/locks.hpp>

struct Choice {};
struct Price {};
struct User {};
struct Basket {};

extern holdfast::Executor workers;
extern holdfast::Http http;
extern holdfast::Locks locks;
extern std::vector<int> ids;
extern std::vector<std::string> regions;

std::vector<Choice> parse_choices(const holdfast::Response& response);
Price price(int id, const std::stop_token& stop);
User load_user(const std::stop_token& stop);
Basket load_basket();
void send_reminder(int id);
void log_line(std::string_view text);
void record(std::string_view state, std::chrono::nanoseconds duration);
void render(const User& user, const Basket& basket, const std::vector<Price>& prices);
