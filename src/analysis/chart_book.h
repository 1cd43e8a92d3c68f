// Gathers the charts of any number of recordings, and keeps only the most telling.
#pragma once

#include <map>
#include <tuple>

#include "analysis/portion.h"

namespace ebbline::analysis {

class ChartBook {
 public:
  // `diagnosis` is that of this recording alone, and `name` tells it from the others.
  void add(const model::Recording& recording, const model::Diagnosis& diagnosis,
           const std::string& name);
  // `diagnosis` is that of all recordings together.
  [[nodiscard]] model::Charts charts(const model::Diagnosis& diagnosis) const;

 private:
  // Severity, with none below a note; rate; whether it marks steps; size. The greater is worse.
  using Weight = std::tuple<int, double, bool, double>;
  using FindingKey = std::tuple<model::Cause, std::string, std::optional<model::Frame>,
                                std::vector<model::Frame>, std::string>;
  struct WeighedPlot {
    Weight weight;
    model::Plot plot;
  };
  using Portions = std::map<std::size_t, Portion>;

  static FindingKey key_of(const model::Finding& finding);
  static Weight weight_of(const model::Finding& finding, double bytes_per_step);

  void add_process(const History& history, const model::Timeline& timeline,
                   const std::vector<model::Finding>& findings, const Portions& portions,
                   const model::Origin& origin);
  void add_plot(const History& history, const model::Finding& finding, const Portion& portion,
                const model::Origin& origin);
  void add_growth(const model::Finding& finding, std::vector<model::StackGrowth>& stacks);

  std::int64_t recordings_ = 0;
  std::int64_t process_count_ = 0;
  std::multimap<Weight, model::ProcessChart, std::greater<>> processes_;
  std::map<FindingKey, WeighedPlot> plots_;
  std::map<model::GrowingStack, double> growth_;
};

}  // namespace ebbline::analysis
