// Reads sizes and shares as people type them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ebbline::model {

// "23GiB", "23G", "23 gb", "0.5GiB". Every unit is a power of 1,024. Throws Error with the cause.
std::int64_t parse_size(std::string_view text);

// The same, but it may be zero, and a bare number of any size counts bytes.
std::int64_t parse_small_size(std::string_view text);

// "90%" gives 0.9. Empty if it has no percent sign. Throws Error with the cause.
std::optional<double> parse_share(std::string_view text);

// In lower case, and without the spaces around it.
std::string tidied(std::string_view text);

}  // namespace ebbline::model
