#include "trace.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace bench {
namespace {

using Kind = Event::Kind;

class Training {
 public:
  explicit Training(Shape shape) : shape_(shape), random_(shape.seed) {
    for (const std::uint64_t size : parameter_sizes()) lasting_.push_back(take(size, 0));
  }

  void step(bool is_first) {
    const std::uint32_t copy_stream = shape_.streams > 1 ? 1 : 0;
    const std::uint32_t reduce_stream = shape_.streams > 2 ? 2 : 0;
    std::vector<std::uint32_t> workers{0};
    for (std::uint32_t stream = 3; stream < shape_.streams; ++stream) workers.push_back(stream);

    std::vector<Pass> passes;
    for (const std::uint32_t stream : workers) {
      const std::uint64_t length = shape_.varies ? 64 + (random_() % 449) : 384;
      const std::uint32_t batch = take(kBatch * length * kWidth * 4, copy_stream);
      use(batch, stream);
      passes.push_back({.stream = stream, .length = length, .saved = {{batch}}});
    }
    for (int layer = 0; layer != kLayers; ++layer) {
      for (Pass& pass : passes) forward(pass);
    }
    for (Pass& pass : passes) loss(pass);
    std::vector<std::uint32_t> gradients;
    for (int layer = 0; layer != kLayers; ++layer) {
      for (Pass& pass : passes) backward(pass);
      for (const std::uint64_t size : layer_sizes()) gradients.push_back(take(size, 0));
      use(gradients.back(), reduce_stream);
    }
    for (Pass& pass : passes) drop_all(pass.saved.back());
    for (const std::uint64_t size : parameter_sizes()) {
      for (int moment = 0; is_first && moment != 2; ++moment) lasting_.push_back(take(size, 0));
      drop(take(size, 0));
    }
    drop_all(gradients);
    trace_.events.push_back({.kind = Kind::kStep});
  }

  Trace finish() {
    drop_all(lasting_);
    return std::move(trace_);
  }

 private:
  static constexpr int kLayers = 12;
  static constexpr std::uint64_t kBatch = 16;
  static constexpr std::uint64_t kWidth = 768;
  static constexpr std::uint64_t kHeads = 12;
  static constexpr std::uint64_t kVocabulary = 30522;

  struct Pass {
    std::uint32_t stream;
    std::uint64_t length;
    std::vector<std::vector<std::uint32_t>> saved;

    std::uint64_t hidden() const { return kBatch * length * kWidth * 4; }
    std::uint64_t scores() const { return kBatch * kHeads * length * length * 4; }
  };

  static std::vector<std::uint64_t> layer_sizes() {
    const std::uint64_t square = kWidth * kWidth * 4;
    return {kWidth * 4, kWidth * 12, kWidth * 16, square, 3 * square, 4 * square, 4 * square};
  }

  static std::vector<std::uint64_t> parameter_sizes() {
    std::vector<std::uint64_t> sizes{kVocabulary * kWidth * 4};
    for (int layer = 0; layer != kLayers; ++layer)
      std::ranges::copy(layer_sizes(), std::back_inserter(sizes));
    return sizes;
  }

  void forward(Pass& pass) {
    std::vector<std::uint32_t>& saved = pass.saved.emplace_back();
    const auto save = [&](std::uint64_t size) { saved.push_back(take(size, pass.stream)); };
    const auto save_from_temporary = [&](std::uint64_t size) {
      const std::uint32_t temporary = take(size, pass.stream);
      save(size);
      drop(temporary);
    };
    save(kBatch * pass.length * 8);
    save(3 * pass.hidden());
    save_from_temporary(pass.scores());
    save(pass.scores() / 4);
    save_from_temporary(pass.hidden());
    save(4 * pass.hidden());
    save(4 * pass.hidden());
    save_from_temporary(pass.hidden());
  }

  void loss(const Pass& pass) {
    const std::uint64_t logits = kBatch * pass.length * kVocabulary * 4;
    const std::uint32_t raw = take(logits, pass.stream);
    const std::uint32_t normalised = take(logits, pass.stream);
    drop(raw);
    const std::uint32_t gradient = take(logits, pass.stream);
    drop(normalised);
    drop(gradient);
  }

  // Each saved tensor gets a gradient of its size, which lives until the next has been made.
  void backward(Pass& pass) {
    std::uint32_t flowing = take(pass.hidden(), pass.stream);
    for (std::vector<std::uint32_t>& saved = pass.saved.back(); !saved.empty(); saved.pop_back()) {
      const std::uint32_t next = take(sizes_[saved.back()], pass.stream);
      drop(saved.back());
      drop(std::exchange(flowing, next));
    }
    drop(flowing);
    pass.saved.pop_back();
  }

  std::uint32_t take(std::uint64_t size, std::uint32_t stream) {
    sizes_.push_back((size + 511) / 512 * 512);
    streams_.push_back(stream);
    trace_.events.push_back({Kind::kAllocate, trace_.blocks, sizes_.back(), stream});
    return trace_.blocks++;
  }
  void use(std::uint32_t id, std::uint32_t stream) {
    if (stream != streams_[id]) trace_.events.push_back({Kind::kAlsoUse, id, sizes_[id], stream});
  }
  void drop(std::uint32_t id) { trace_.events.push_back({Kind::kFree, id, sizes_[id]}); }
  void drop_all(const std::vector<std::uint32_t>& ids) {
    for (const std::uint32_t id : ids) drop(id);
  }

  Shape shape_;
  std::mt19937 random_;
  Trace trace_;
  std::vector<std::uint64_t> sizes_;
  std::vector<std::uint32_t> streams_;
  std::vector<std::uint32_t> lasting_;
};

}  // namespace

Trace read_trace(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error("cannot read " + path);
  if (!line.starts_with("event,id,bytes"))
    throw std::runtime_error(path + ":1: the header is not event,id,bytes");
  Trace trace{.name = std::filesystem::path(path).filename()};
  std::unordered_map<std::string, Event> live;
  for (int number = 2; std::getline(file, line); ++number) {
    const auto complain = [&](const char* complaint) {
      throw std::runtime_error(path + ":" + std::to_string(number) + ": " + complaint);
    };
    std::istringstream fields(line);
    std::string kind;
    std::string id;
    std::int64_t bytes = 0;
    if (!(std::getline(fields, kind, ',') && std::getline(fields, id, ',') && fields >> bytes) ||
        bytes <= 0) {
      complain("this is not an event, an id and a positive size");
    }
    if (kind == "alloc") {
      trace.events.push_back({Kind::kAllocate, trace.blocks++, static_cast<std::uint64_t>(bytes)});
      if (!live.emplace(id, trace.events.back()).second) complain("this id is already live");
    } else if (const auto block = live.extract(id); kind == "free" && block) {
      trace.events.push_back({Kind::kFree, block.mapped().id, block.mapped().bytes});
    } else {
      complain("this is neither an alloc nor the free of a live id");
    }
  }
  if (trace.events.empty()) throw std::runtime_error(path + " has no events");
  for (const auto& [id, block] : live) trace.events.push_back({Kind::kFree, block.id, block.bytes});
  trace.events.push_back({.kind = Kind::kStep});
  return trace;
}

Trace repeated(const Trace& trace, int passes) {
  Trace longer{.name = trace.name, .blocks = trace.blocks};
  for (int pass = 0; pass != passes; ++pass)
    longer.events.insert(longer.events.end(), trace.events.begin(), trace.events.end());
  return longer;
}

Trace generate_trace(Shape shape, int steps) {
  Training training(shape);
  for (int step = 0; step != steps; ++step) training.step(step == 0);
  Trace trace = training.finish();
  trace.name = std::string(shape.varies ? "varying" : "fixed") + " shapes, " +
               std::to_string(shape.streams) + (shape.streams == 1 ? " stream" : " streams");
  return trace;
}

}  // namespace bench
