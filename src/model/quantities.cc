#include "model/quantities.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "model/error.h"
#include "model/units.h"

namespace ebbline::model {
namespace {

// Takes the number off the front. A comma is refused, since "1,500" means two things.
double take_number(std::string& text, bool may_be_zero = false) {
  std::erase(text, '_');
  if (text.starts_with('+')) text.erase(0, 1);
  if (text.starts_with('-') || text.starts_with("−")) throw Error("it is negative");
  if (text.find(',') != std::string::npos)
    throw Error("write it without a comma, as in 1.5GiB or 1500MiB");
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number))
    throw Error("it does not start with a number");
  if (number == 0 && !may_be_zero) throw Error("it must be more than zero");
  text = tidied(rest);
  return number;
}

std::int64_t in_bytes(double number, const std::string& unit) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr std::array<std::string_view, 4> kEndings = {"", "b", "i", "ib"};
  double bytes = number;
  if (!unit.empty() && unit != "b" && unit != "bytes") {
    const std::size_t power = kPrefixes.find(unit[0]);
    if (power == std::string_view::npos || std::ranges::count(kEndings, unit.substr(1)) == 0)
      throw Error("its unit is none of B, KiB, MiB, GiB and TiB");
    bytes *= std::pow(kKiB, power + 1);
  }
  if (number != 0 && (bytes < 1 || bytes > std::pow(kKiB, 5)))
    throw Error("it is not between 1 byte and 1,024 TiB");
  return std::llround(bytes);
}

}  // namespace

std::string tidied(std::string_view text) {
  std::string result(text);
  // No-break spaces come with text that is copied from a page.
  for (const std::string_view space : {"\u00a0", "\u202f", "\u2009"}) {
    for (std::size_t at = 0; (at = result.find(space)) != std::string::npos;)
      result.replace(at, space.size(), " ");
  }
  std::ranges::transform(result, result.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  result.erase(0, result.find_first_not_of(" \t\r\n"));
  result.erase(result.find_last_not_of(" \t\r\n") + 1);
  return result;
}

std::int64_t parse_size(std::string_view text) {
  std::string unit = tidied(text);
  const double number = take_number(unit);
  if (unit.empty() && number < kMiB)
    throw Error(fmt::format(
        "{0:g} bytes is too few to be meant; add a unit, as in {0:g}MiB or {0:g}GiB", number));
  return in_bytes(number, unit);
}

std::int64_t parse_small_size(std::string_view text) {
  std::string unit = tidied(text);
  const double number = take_number(unit, true);
  return in_bytes(number, unit);
}

std::optional<double> parse_share(std::string_view text) {
  std::string rest = tidied(text);
  if (!rest.ends_with('%')) return std::nullopt;
  const double percent = take_number(rest);
  if (rest != "%") throw Error("it is no percentage");
  if (percent > 100) throw Error("it is over 100%");
  return percent / 100;
}

}  // namespace ebbline::model
