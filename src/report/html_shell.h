// The page around its data. The build makes these two from web/.
#pragma once

#include <string_view>

namespace ebbline::report {

extern const std::string_view kHtmlBeforeData;
extern const std::string_view kHtmlAfterData;

}  // namespace ebbline::report
