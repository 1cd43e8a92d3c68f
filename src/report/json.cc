#include "report/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "report/names.h"

namespace ebbline::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

Json or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }
Json or_null(int line) { return line > 0 ? Json(line) : Json(); }
Json or_null(const std::optional<int>& number) { return number ? Json(*number) : Json(); }

// Whole numbers, except where the fraction is a telling part.
Json rounded(double value) {
  return std::abs(value) >= 100 ? Json(std::llround(value)) : Json(std::round(value * 100) / 100);
}

Json site_json(const std::optional<model::Frame>& site) {
  if (!site) return {};
  return {{"file", or_null(site->file)},
          {"line", or_null(site->line)},
          {"function", or_null(site->function)},
          {"source", or_null(site->source)}};
}

Json forecast_json(const std::optional<model::Forecast>& forecast) {
  if (!forecast) return {};
  return {{"limit", forecast->limit.kind},
          {"limit_bytes", forecast->limit.bytes},
          {"seconds", rounded(forecast->seconds)},
          {"step", std::llround(forecast->step)}};
}

Json finding_json(const model::Finding& finding) {
  Json stack = Json::array();
  for (const model::Frame& frame : finding.stack) {
    stack.push_back({{"function", or_null(frame.function)},
                     {"library", or_null(model::base_name(frame.library))},
                     {"file", or_null(frame.file)},
                     {"line", or_null(frame.line)}});
  }
  return {{"cause", name_of(finding.cause)},
          {"severity", name_of(finding.severity)},
          {"memory", finding.memory},
          {"pids", finding.pids},
          {"bytes_per_step", rounded(finding.bytes_per_step)},
          {"bytes_per_step_range", {rounded(finding.lowest_rate), rounded(finding.highest_rate)}},
          {"bytes_per_second", rounded(finding.bytes_per_second)},
          {"count_per_step", finding.count_per_step ? rounded(*finding.count_per_step) : Json()},
          {"bytes", rounded(finding.bytes)},
          {"since_step", finding.since_step},
          {"until_step", finding.cause == model::Cause::kCache ? Json(finding.until_step) : Json()},
          {"forecast", forecast_json(finding.forecast)},
          {"site", site_json(finding.site)},
          {"library", or_null(finding.library)},
          {"holder", nullptr},
          {"stack", stack},
          {"evidence", finding.evidence},
          {"remedy", finding.remedy}};
}

}  // namespace

std::string to_json(const model::Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const model::Finding& finding : diagnosis.findings)
    findings.push_back(finding_json(finding));
  const model::Run& run = diagnosis.run;
  const Json document = {{"schema", kSchema},
                         {"verdict", name_of(diagnosis.verdict)},
                         {"steps",
                          {{"count", diagnosis.steps.count},
                           {"source", name_of(diagnosis.steps.source)},
                           {"counter", or_null(diagnosis.steps.counter)}}},
                         {"findings", findings},
                         {"blind_spots", diagnosis.blind_spots},
                         {"doubts", diagnosis.doubts},
                         {"job",
                          {{"command", run.command},
                           {"seconds", rounded(static_cast<double>(run.duration) / model::kSecond)},
                           {"finished", run.finished},
                           {"exit_code", or_null(run.exit_code)},
                           {"signal", or_null(run.signal)}}}};
  // Paths and source lines need not be UTF-8.
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ebbline::report
