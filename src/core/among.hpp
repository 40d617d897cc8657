#pragma once

#include <algorithm>
#include <initializer_list>

namespace holdfast::core {

template <class Value, class Item>
bool among(const Value& value, std::initializer_list<Item> list) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

}  // namespace holdfast::core
