#pragma once

#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

/// Expects `statement` to throw `Type` with `text` in its message.
#define EXPECT_ERROR(statement, Type, text) \
  EXPECT_THAT([&] { (void)(statement); },   \
              ::testing::ThrowsMessage<Type>(::testing::HasSubstr(text)))
