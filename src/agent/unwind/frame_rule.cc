// The formats are those of DWARF's call frame information and the Linux Standard Base.
#include "agent/unwind/frame_rule.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <span>

#include "agent/support.h"

namespace ebbline::agent {
namespace {

#ifdef __x86_64__
constexpr std::uint64_t kStackPointer = 7;
constexpr std::uint64_t kFramePointer = 6;
#elif defined(__aarch64__)
constexpr std::uint64_t kStackPointer = 31;
constexpr std::uint64_t kFramePointer = 29;
#else
#error "ebbline supports x86-64 and aarch64"
#endif

using Kind = FrameRule::Kind;
using Saved = FrameRule::SavedFramePointer;

struct Cursor {
  std::uintptr_t at;

  template <typename T>
  T fixed() {
    at += sizeof(T);
    return load<T>(at - sizeof(T));
  }

  std::uint64_t leb(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && (byte & 0x40) != 0 && shift < 57) value |= ~std::uint64_t{0} << (shift + 7);
      break;
    }
    return value;
  }

  std::int32_t offset() { return static_cast<std::int32_t>(leb()); }
  std::int32_t signed_offset() { return static_cast<std::int32_t>(leb(true)); }

  std::uintptr_t pointer(std::uint8_t encoding) {
    const std::uintptr_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? at : 0;
    switch (encoding & 0x0f) {
      case DW_EH_PE_uleb128: return base + leb();
      case DW_EH_PE_sleb128: return base + leb(true);
      case DW_EH_PE_udata2: return base + fixed<std::uint16_t>();
      case DW_EH_PE_sdata2: return base + fixed<std::int16_t>();
      case DW_EH_PE_udata4: return base + fixed<std::uint32_t>();
      case DW_EH_PE_sdata4: return base + fixed<std::int32_t>();
      default: return base + fixed<std::uint64_t>();
    }
  }

  // Skips a block that starts with its length, and returns a cursor to its content.
  Cursor block(std::uint64_t& size) {
    size = leb();
    at += size;
    return {at - size};
  }
};

// What a common information entry says about the functions that refer to it.
struct Common {
  std::uint64_t code_factor = 1;
  std::int32_t data_factor = 1;
  std::uint64_t return_register = 0;
  std::uint8_t encoding = DW_EH_PE_absptr;
  bool has_augmentation = false;
  bool is_signal_frame = false;
  std::uintptr_t instructions = 0;
  std::uintptr_t end = 0;
};

Common read_common(Cursor cursor) {
  Common common;
  const auto length = cursor.fixed<std::uint32_t>();
  common.end = cursor.at + length;
  cursor.fixed<std::uint32_t>();
  const auto version = cursor.fixed<std::uint8_t>();
  const auto* augmentation = reinterpret_cast<const char*>(cursor.at);
  cursor.at += std::strlen(augmentation) + 1;
  common.code_factor = cursor.leb();
  common.data_factor = cursor.signed_offset();
  common.return_register = version == 1 ? cursor.fixed<std::uint8_t>() : cursor.leb();
  common.has_augmentation = *augmentation == 'z';
  if (common.has_augmentation) {
    std::uint64_t size = 0;
    Cursor data = cursor.block(size);
    while (*++augmentation != '\0') {
      if (*augmentation == 'R') common.encoding = data.fixed<std::uint8_t>();
      if (*augmentation == 'L') data.fixed<std::uint8_t>();
      if (*augmentation == 'P') data.pointer(data.fixed<std::uint8_t>());
      if (*augmentation == 'S') common.is_signal_frame = true;
    }
  }
  common.instructions = cursor.at;
  return common;
}

// Runs call frame instructions, keeping only the three registers that a stack walk needs.
class RuleMachine {
 public:
  RuleMachine(const Common& common, std::uintptr_t function, std::uintptr_t target)
      : common_(common), location_(function), target_(target) {}

  FrameRule run(Cursor cursor, std::uintptr_t end) {
    if (!execute({common_.instructions}, common_.end)) return {};
    initial_ = row_;
    if (!execute(cursor, end)) return {};
    if (row_.outermost) return {.kind = Kind::kOutermost};
    return row_.return_saved ? row_.rule : FrameRule{};
  }

 private:
  struct Row {
    FrameRule rule;
    bool return_saved = false;
    bool outermost = false;
  };

  bool execute(Cursor cursor, std::uintptr_t end) {
    while (cursor.at < end && location_ <= target_) {
      const auto code = cursor.fixed<std::uint8_t>();
      const std::uint8_t operand = code & 0x3f;
      switch (code & 0xc0) {
        case DW_CFA_advance_loc: advance(operand); break;
        case DW_CFA_offset: save(operand, cursor.offset()); break;
        case DW_CFA_restore: restore(operand); break;
        default:
          if (!execute_extended(code, cursor)) return false;
      }
    }
    return true;
  }

  bool execute_extended(std::uint8_t code, Cursor& cursor) {
    switch (code) {
      case DW_CFA_nop:
      case DW_CFA_GNU_window_save: break;  // on aarch64: the return address is signed
      case DW_CFA_set_loc: location_ = cursor.pointer(common_.encoding); break;
      case DW_CFA_advance_loc1: advance(cursor.fixed<std::uint8_t>()); break;
      case DW_CFA_advance_loc2: advance(cursor.fixed<std::uint16_t>()); break;
      case DW_CFA_advance_loc4: advance(cursor.fixed<std::uint32_t>()); break;
      case DW_CFA_GNU_args_size: cursor.leb(); break;
      case DW_CFA_def_cfa_register: set_base(cursor.leb()); break;
      case DW_CFA_def_cfa: set_base(cursor.leb()); [[fallthrough]];
      case DW_CFA_def_cfa_offset: row_.rule.cfa_offset = cursor.offset(); break;
      case DW_CFA_def_cfa_sf: set_base(cursor.leb()); [[fallthrough]];
      case DW_CFA_def_cfa_offset_sf:
        row_.rule.cfa_offset = cursor.signed_offset() * common_.data_factor;
        break;
      case DW_CFA_def_cfa_expression: set_base_expression(cursor); break;
      case DW_CFA_remember_state:
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = row_;
        break;
      case DW_CFA_restore_state:
        if (depth_ == 0) return false;
        row_ = remembered_[--depth_];
        break;
      default: return execute_on_register(code, cursor.leb(), cursor);
    }
    return true;
  }

  bool execute_on_register(std::uint8_t code, std::uint64_t number, Cursor& cursor) {
    switch (code) {
      case DW_CFA_offset_extended: save(number, cursor.offset()); break;
      case DW_CFA_offset_extended_sf: save(number, cursor.signed_offset()); break;
      case DW_CFA_restore_extended: restore(number); break;
      case DW_CFA_undefined: row_.outermost |= number == common_.return_register; break;
      case DW_CFA_register:
      case DW_CFA_val_offset:
      case DW_CFA_val_offset_sf: cursor.leb(); [[fallthrough]];
      case DW_CFA_same_value: forget(number); break;
      case DW_CFA_expression:
      case DW_CFA_val_expression: {
        std::uint64_t size = 0;
        Cursor expression = cursor.block(size);
        forget(number);
        if (code == DW_CFA_expression && number == kFramePointer && size >= 2 &&
            expression.fixed<std::uint8_t>() == DW_OP_breg0 + kFramePointer) {
          row_.rule.saved_frame_pointer = Saved::kAtFramePointer;
          row_.rule.frame_pointer_offset = expression.signed_offset();
        }
        break;
      }
      default: return false;
    }
    return true;
  }

  void advance(std::uint64_t distance) { location_ += distance * common_.code_factor; }

  void set_base(std::uint64_t number) {
    row_.rule.kind = Kind::kUnsupported;
    if (number == kStackPointer) row_.rule.kind = Kind::kFromStackPointer;
    if (number == kFramePointer) row_.rule.kind = Kind::kFromFramePointer;
  }

  void set_base_expression(Cursor& cursor) {
    std::uint64_t size = 0;
    Cursor expression = cursor.block(size);
    row_.rule.kind = Kind::kUnsupported;
    if (size < 3 || expression.fixed<std::uint8_t>() != DW_OP_breg0 + kFramePointer) return;
    row_.rule.cfa_offset = expression.signed_offset();
    if (expression.fixed<std::uint8_t>() == DW_OP_deref && expression.at == cursor.at) {
      row_.rule.kind = Kind::kBehindFramePointer;
    }
  }

  void save(std::uint64_t number, std::int32_t factored_offset) {
    if (number == common_.return_register) {
      row_.return_saved = true;
      row_.rule.return_offset = factored_offset * common_.data_factor;
    } else if (number == kFramePointer) {
      row_.rule.saved_frame_pointer = Saved::kAtCfa;
      row_.rule.frame_pointer_offset = factored_offset * common_.data_factor;
    }
  }

  void copy_register(std::uint64_t number, const Row& from) {
    if (number == common_.return_register) {
      row_.return_saved = from.return_saved;
      row_.rule.return_offset = from.rule.return_offset;
    } else if (number == kFramePointer) {
      row_.rule.saved_frame_pointer = from.rule.saved_frame_pointer;
      row_.rule.frame_pointer_offset = from.rule.frame_pointer_offset;
    }
  }

  void restore(std::uint64_t number) { copy_register(number, initial_); }
  void forget(std::uint64_t number) { copy_register(number, Row{}); }

  const Common& common_;
  std::uintptr_t location_;
  std::uintptr_t target_;
  Row row_;
  Row initial_;
  std::array<Row, 4> remembered_;
  std::size_t depth_ = 0;
};

// The description entry of the last function that starts at or before `address`, or 0.
std::uintptr_t find_description(std::uintptr_t header, std::uintptr_t address) {
  struct Entry {
    std::int32_t function;
    std::int32_t description;
  };
  Cursor cursor{header};
  const auto [version, frame_encoding, count_encoding, table_encoding] =
      cursor.fixed<std::array<std::uint8_t, 4>>();
  if (version != 1 || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) return 0;
  cursor.pointer(frame_encoding);
  const std::size_t count = cursor.pointer(count_encoding);
  const std::span table(reinterpret_cast<const Entry*>(cursor.at), count);
  const auto after =
      std::ranges::upper_bound(table, static_cast<std::int64_t>(address - header), {},
                               [](const Entry& entry) { return std::int64_t{entry.function}; });
  return after == table.begin() ? 0 : header + (after - 1)->description;
}

}  // namespace

FrameRule find_frame_rule(std::uintptr_t eh_frame_header, std::uintptr_t address) {
  constexpr FrameRule kNoData{.kind = Kind::kFramePointerChain};
  Cursor cursor{eh_frame_header != 0 ? find_description(eh_frame_header, address) : 0};
  if (cursor.at == 0) return kNoData;
  const auto length = cursor.fixed<std::uint32_t>();
  if (length == UINT32_MAX) return {};
  const std::uintptr_t start = cursor.at;
  const Common common = read_common({start - cursor.fixed<std::uint32_t>()});
  const std::uintptr_t function = cursor.pointer(common.encoding);
  if (address - function >= cursor.pointer(common.encoding & 0x0f)) return kNoData;
  if (common.is_signal_frame) return {};
  std::uint64_t skipped = 0;
  if (common.has_augmentation) cursor.block(skipped);
  return RuleMachine(common, function, address).run(cursor, start + length);
}

}  // namespace ebbline::agent
