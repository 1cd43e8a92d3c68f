#include "collector/symbols/demangle.h"

#include <cxxabi.h>
#include <re2/re2.h>

#include <cstdlib>
#include <memory>
#include <string_view>

// From libiberty, whose header declares a basename() that clashes with glibc's.
extern "C" char* rust_demangle(const char* symbol, int options);

namespace ebbline::collector {
namespace {

constexpr std::string_view kAnonymous = "(anonymous namespace)";
constexpr std::string_view kOperator = "operator";
constexpr std::string_view kConst = " const";

// The length of the operator's name that starts `rest`, as in "operator<<" or "operator new[]".
std::size_t operator_length(std::string_view rest) {
  const std::string_view symbol = rest.substr(kOperator.size());
  if (symbol.starts_with("()")) return kOperator.size() + 2;
  const std::size_t end =
      symbol.starts_with(' ') ? symbol.find_first_of("(<") : symbol.find_first_not_of("<>=!+-*/[]");
  return kOperator.size() + std::min(end, symbol.size());
}

std::string strip_signature(std::string_view rest) {
  std::string name;
  int depth = 0;
  while (!rest.empty()) {
    std::size_t length = 1;
    if (rest.starts_with(kAnonymous)) length = kAnonymous.size();
    if (rest.starts_with(kOperator)) length = operator_length(rest);
    if (length > 1) {
      if (depth == 0) name += rest.substr(0, length);
    } else if (rest[0] == '<' || rest[0] == '(' || rest[0] == '[') {
      ++depth;
    } else if (rest[0] == '>' || rest[0] == ')' || rest[0] == ']') {
      --depth;
    } else if (depth == 0 && rest[0] != ' ') {
      name += rest[0];
    } else if (depth == 0 && rest.starts_with(kConst)) {
      length = kConst.size();
    } else if (depth == 0 && rest.size() > 1 &&
               std::string_view("[<&").find(rest[1]) == std::string_view::npos) {
      name.clear();  // that was the return type
    }
    rest.remove_prefix(length);
  }
  return name;
}

// Keeps the brackets of `<Type as Trait>::function`, and drops those of generic arguments.
std::string strip_generics(std::string_view full) {
  std::string name;
  int depth = 0;
  for (std::size_t at = 0; at < full.size(); ++at) {
    const bool follows_name = !name.empty() && name.back() != ' ' && name.back() != '<';
    if (full[at] == '<' && (depth > 0 || (follows_name && !full.substr(at).starts_with("<impl")))) {
      if (depth++ == 0 && name.ends_with("::")) name.resize(name.size() - 2);
    } else if (depth > 0) {
      depth -= static_cast<int>(full[at] == '>' && full[at - 1] != '-');
    } else {
      name += full[at];
    }
  }
  return name;
}

}  // namespace

std::string short_name(const char* symbol) {
  // First, since Rust's older mangling is also valid C++.
  const std::unique_ptr<char, decltype(&std::free)> rust(rust_demangle(symbol, 0), std::free);
  if (rust) return strip_generics(rust.get());
  static const RE2 julia(R"((?:julia|japi\d)_(.+)_\d+(?:\.\w+)*)");
  if (std::string name; RE2::FullMatch(symbol, julia, &name)) return name;
  // Compilers mark the copies that they make of a function, as in "name.part.0".
  const std::string_view text = symbol;
  // Debug data may give only a plain name, with its generic arguments.
  if (text.ends_with('>') && !text.starts_with(kOperator)) return strip_generics(text);
  if (!text.starts_with("_Z")) return std::string(text.substr(0, text.find('.', 1)));
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  const std::string name = full ? strip_signature(full.get()) : "";
  return name.empty() ? symbol : name;
}

}  // namespace ebbline::collector
