#include "collector/symbols/binary.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "collector/symbols/demangle.h"

namespace ebbline::collector {
namespace {

std::string build_id_of(Elf* elf) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  return size > 0 ? std::string(static_cast<const char*>(bytes), size) : std::string();
}

std::string debug_file_path(const std::string& build_id) {
  std::string hex;
  for (const unsigned char byte : build_id) hex += fmt::format("{:02x}", byte);
  return fmt::format("/usr/lib/debug/.build-id/{}.debug", hex.insert(2, "/"));
}

std::string name_of(Dwarf_Die* function) {
  Dwarf_Attribute attribute;
  for (const unsigned kind : {DW_AT_linkage_name, DW_AT_name}) {
    const char* name = dwarf_formstring(dwarf_attr_integrate(function, kind, &attribute));
    if (name != nullptr) return short_name(name);
  }
  return {};
}

Dwarf_Word number_of(Dwarf_Die* entry, unsigned kind) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(entry, kind, &attribute), &value);
  return value;
}

std::string absolute(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return {};
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
  return *file == '/' || folder == nullptr ? file : fmt::format("{}/{}", folder, file);
}

// Finds the inlined calls that hold `address`, outermost first.
bool find_inlined(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& chain) {
  Dwarf_Die child;
  for (int status = dwarf_child(parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_namespace && find_inlined(&child, address, chain)) return true;
    if (dwarf_haspc(&child, address) <= 0) continue;
    if (tag == DW_TAG_inlined_subroutine) chain.push_back(child);
    find_inlined(&child, address, chain);
    return true;
  }
  return false;
}

}  // namespace

Binary::Binary(std::string path, Descriptor file, std::string build_id)
    : path_(std::move(path)), file_(std::move(file)), build_id_(std::move(build_id)) {}

void Binary::load() {
  loaded_ = true;
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file_.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  if (!elf || (!build_id_.empty() && build_id_of(elf.get()) != build_id_)) return;
  index_symbols(elf.get());
  // Lines inside installed libraries are never blamed, and their debug data can be huge.
  if (model::is_installed(path_)) return;
  dwarf_.reset(dwarf_begin(file_.get(), DWARF_C_READ));
  if (!dwarf_ && build_id_.size() > 1) {
    debug_file_ = open_to_read(debug_file_path(build_id_));
    if (debug_file_) dwarf_.reset(dwarf_begin(debug_file_.get(), DWARF_C_READ));
  }
  if (dwarf_) index_units();
}

// Names stay on disk: PyTorch's main library alone has over 70 MB of them.
void Binary::index_symbols(Elf* elf) {
  Elf_Scn* table = nullptr;
  GElf_Shdr header{};
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type == SHT_SYMTAB || (header.sh_type == SHT_DYNSYM && table == nullptr)) {
      table = section;
    }
  }
  Elf_Data* data = table != nullptr ? elf_getdata(table, nullptr) : nullptr;
  if (data == nullptr || gelf_getshdr(table, &header) == nullptr ||
      gelf_getshdr(elf_getscn(elf, header.sh_link), &header) == nullptr) {
    return;
  }
  names_offset_ = header.sh_offset;
  GElf_Sym symbol{};
  for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0) continue;
    symbols_.push_back({.start = symbol.st_value,
                        .size = static_cast<std::uint32_t>(symbol.st_size),
                        .name = symbol.st_name});
  }
  std::ranges::sort(symbols_, {}, &Symbol::start);
  symbols_.shrink_to_fit();
}

// Clang and rustc write no .debug_aranges, so each unit's own ranges are read.
void Binary::index_units() {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die entry;
  while (dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &start, &end)) > 0;) {
      if (start != 0)
        units_.push_back({.start = start, .end = end, .unit = dwarf_dieoffset(&entry)});
    }
  }
  std::ranges::sort(units_, {}, &UnitRange::start);
}

// Empty between symbols: in a stripped library, the nearest name would be a wrong one.
std::string Binary::symbol_at(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  if (after == symbols_.begin() || address - (after - 1)->start >= (after - 1)->size) return {};
  std::array<char, 4096> name{};
  const auto offset = static_cast<off_t>(names_offset_ + (after - 1)->name);
  return pread(file_.get(), name.data(), name.size() - 1, offset) > 0 ? short_name(name.data())
                                                                      : "";
}

std::vector<model::Frame> Binary::describe(std::uint64_t address) {
  if (!loaded_) load();
  std::vector<model::Frame> frames;
  model::Frame frame;
  frame.library = path_;
  const auto after = std::ranges::upper_bound(units_, address, {}, &UnitRange::start);
  Dwarf_Die unit;
  if (after != units_.begin() && address < (after - 1)->end &&
      dwarf_offdie(dwarf_.get(), (after - 1)->unit, &unit) != nullptr) {
    if (Dwarf_Line* line = dwarf_getsrc_die(&unit, address)) {
      frame.file = absolute(&unit, dwarf_linesrc(line, nullptr, nullptr));
      dwarf_lineno(line, &frame.line);
    }
    std::vector<Dwarf_Die> chain;
    find_inlined(&unit, address, chain);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    for (auto call = chain.rbegin(); call != chain.rend(); ++call) {
      frame.function = name_of(&*call);
      frames.push_back(frame);
      frame.file = absolute(
          &unit, dwarf_filesrc(files, number_of(&*call, DW_AT_call_file), nullptr, nullptr));
      frame.line = static_cast<int>(number_of(&*call, DW_AT_call_line));
    }
  }
  frame.function = symbol_at(address);
  frames.push_back(frame);
  return frames;
}

}  // namespace ebbline::collector
