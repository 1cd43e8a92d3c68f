// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ebbline::model {

inline constexpr double kKiB = 1024;
inline constexpr double kMiB = 1024 * kKiB;

std::string format_bytes(double bytes);
// `bytes` as a bare number, in the unit that format_bytes() gives to `like`.
std::string format_in_unit_of(double bytes, double like);
std::string format_count(std::int64_t count);
// "1 step", "2,500 steps".
std::string format_count(std::int64_t count, std::string_view noun);
std::string format_duration(double seconds);
// "1.25 s", "0.31 ms".
std::string format_step_time(double seconds);

}  // namespace ebbline::model
