#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <optional>
#include <random>

#include "control/outlook.h"
#include "model/error.h"
#include "model/quantities.h"

namespace ebbline {
namespace {

constexpr std::int64_t kGiB = 1 << 30;
constexpr std::int64_t kLimit = 16 * kGiB;

TEST(Sizes, AreReadAsPeopleTypeThem) {
  for (const char* text :
       {"23GiB", "23G", "23 gb", "23gi", " 23 GB ", "23.0g", "23552MiB", "23_552m", "+23G",
        "23\u00a0GiB", "2.3e1G", "24696061952", "24696061952 bytes"}) {
    EXPECT_EQ(model::parse_size(text), 23 * kGiB) << text;
  }
  EXPECT_EQ(model::parse_size("0.5GiB"), kGiB / 2);
  EXPECT_EQ(model::parse_size(".5g"), kGiB / 2);
  EXPECT_EQ(model::parse_share("90 %"), 0.9);
  EXPECT_EQ(model::parse_share("90G"), std::nullopt);
}

TEST(Sizes, ThatAreDoubtfulAreRefused) {
  for (const char* text : {"", "23", "0.9", "0G", "-1G", "1,5G", "G", "23GG", "23 gigs", "inf",
                           "nanG", "1e30G", "1 G B"}) {
    EXPECT_THROW(model::parse_size(text), Error) << text;
  }
  for (const char* text : {"0%", "101%", "-5%", "_-2%", "+-2%", "%", "5G%"})
    EXPECT_THROW(model::parse_share(text), Error) << text;
}

// The second at which it first says so, for a job that uses this many GiB at each.
std::optional<double> first_warning(int seconds, const std::function<double(double)>& used) {
  control::Outlook outlook;
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  std::uniform_real_distribution swing(0.0, 0.3);
  for (int tick = 0; tick < 4 * seconds; ++tick) {
    const double second = tick / 4.0;
    outlook.observe(tick * model::kSecond / 4,
                    kLimit - std::llround((used(second) + swing(random)) * kGiB));
    if (outlook.runs_out_soon(kLimit)) return second;
  }
  return std::nullopt;
}

TEST(Outlook, WarnsAboutTwoMinutesAhead) {
  EXPECT_NEAR(first_warning(4000, [](double second) { return 4 + (second / 300); }).value_or(0),
              3400, 120);
  const auto late = [](double second) { return 8 + std::max(0.0, (second - 3000) / 40); };
  EXPECT_NEAR(first_warning(4000, late).value_or(0), 3200, 60);
}

TEST(Outlook, IsQuietWhereMemoryStaysOrLevelsOff) {
  EXPECT_EQ(first_warning(4000, [](double) { return 15; }), std::nullopt);
  EXPECT_EQ(first_warning(4000, [](double second) { return std::min(4 + (second / 10), 11.0); }),
            std::nullopt);
  EXPECT_EQ(first_warning(4000, [](double second) { return second < 500 ? 8 : 15; }), std::nullopt);
}

}  // namespace
}  // namespace ebbline
