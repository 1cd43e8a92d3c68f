// The report as one page that needs no network.
#pragma once

#include <string>

#include "model/charts.h"

namespace ebbline::report {

std::string to_html(const model::Diagnosis& diagnosis, const model::Charts& charts);

}  // namespace ebbline::report
