// A new, empty file for a recording, which is removed again unless the job starts.
#pragma once

#include <optional>
#include <string>

#include "model/recording.h"

namespace ebbline::collector {

class NewRecording {
 public:
  // Ranks that are all given one path cannot share it: all but one write NAME.rankN.ebb.
  NewRecording(const std::string& path, bool overwrite, const std::optional<model::Rank>& rank);
  NewRecording(const NewRecording&) = delete;
  NewRecording& operator=(const NewRecording&) = delete;
  ~NewRecording();

  [[nodiscard]] const std::string& path() const { return path_; }
  void keep() { kept_ = true; }

 private:
  std::string path_;
  bool kept_ = false;
};

}  // namespace ebbline::collector
