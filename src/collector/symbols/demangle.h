#pragma once

#include <string>

namespace ebbline::collector {

// A symbol's readable name, without return type, template arguments or parameters.
std::string short_name(const char* symbol);

}  // namespace ebbline::collector
