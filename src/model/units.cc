#include "model/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace ebbline::model {
namespace {

constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};

std::size_t unit_of(double bytes) {
  std::size_t unit = 0;
  while (unit + 1 < kUnits.size() && std::abs(bytes) >= 1000 * std::pow(kKiB, unit)) ++unit;
  return unit;
}

}  // namespace

std::string format_in_unit_of(double bytes, double like) {
  const std::size_t unit = unit_of(like);
  const double scale = std::pow(kKiB, unit);
  const bool fraction = like != 0 && std::abs(like) / scale < (unit == 0 ? 10 : 100);
  return fmt::format("{:.{}f}", bytes / scale, fraction ? 1 : 0);
}

std::string format_bytes(double bytes) {
  return fmt::format("{} {}", format_in_unit_of(bytes, bytes), kUnits.at(unit_of(bytes)));
}

std::string format_count(std::int64_t count) {
  std::string digits = std::to_string(count);
  const std::size_t sign = count < 0 ? 1 : 0;
  for (std::size_t end = digits.size(); end > 3 + sign; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string format_count(std::int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : plural);
}

std::string format_duration(double seconds) {
  struct Unit {
    const char* name;
    double seconds;
  };
  if (seconds < 1) return "under a second";
  for (const Unit unit :
       {Unit{"year", 365 * 86400.0}, {"day", 86400}, {"hour", 3600}, {"minute", 60}}) {
    if (seconds >= 2 * unit.seconds) {
      return format_count(std::llround(seconds / unit.seconds), unit.name);
    }
  }
  return format_count(std::llround(seconds), "second");
}

std::string format_step_time(double seconds) {
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  return seconds >= 0.9995 ? fmt::format("{:.3g} s", seconds)
                           : fmt::format("{:.3g} ms", seconds * 1000);
}

}  // namespace ebbline::model
