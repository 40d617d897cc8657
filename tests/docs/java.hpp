// The stand-in names of docs/java.md.
#pragma once

#include "prelude.hpp"

struct Choice {};
struct Document {
  int id;
};

extern hf::Locks locks;
extern hf::Table stock;
extern hf::Http http;
extern int id;
extern std::vector<std::string> urls;

bool store(const Document& document);
bool queue_for_later(const Document& document);
void pay(int id);
std::vector<Choice> parse_choices(const hf::Response& response);
