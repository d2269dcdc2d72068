#include "Applications/command/report.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

#include "serialization/open_file.h"

namespace kvant::core::command {
namespace {

// The first is used.
std::vector<std::FILE*>& report_streams() {
  static std::vector<std::FILE*> streams = {stdout, stderr};
  return streams;
}

std::size_t shown_width(const std::string& cell) {
  return std::count_if(cell.begin(), cell.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void keep_reports_out_of(const struct stat& file) {
  if (struct stat null = {}; stat("/dev/null", &null) == 0 && is_same_file(null, file)) return;
  std::erase_if(report_streams(), [&](std::FILE* stream) {
    struct stat facts = {};
    return fstat(fileno(stream), &facts) == 0 && is_same_file(facts, file);
  });
}

void print_part(std::string_view part) {
  if (!report_streams().empty()) std::fwrite(part.data(), 1, part.size(), report_streams()[0]);
}

void print_line(const std::string& line) { print_part(line + '\n'); }

void print_warning(const std::string& message) {
  if (std::ranges::count(report_streams(), stderr) == 0) return;  // it is an output file
  std::fprintf(stderr, "kvant: %s\n", message.c_str());
}

std::string with_decimals(double number, int decimals) {
  std::array<char, 400> digits{};
  return {
      digits.begin(),
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed, decimals).ptr};
}

std::string with_prefix(double number, std::string_view unit) {
  std::string_view prefix;
  for (const std::string_view larger : {"k", "M", "G", "T"}) {
    if (number < 999.5) break;
    number /= 1000;
    prefix = larger;
  }
  const int decimals = prefix.empty() || number >= 99.95 ? 0 : (number >= 9.995 ? 1 : 2);
  return text(with_decimals(number, decimals), prefix.empty() && unit.empty() ? "" : " ", prefix,
              unit);
}

void print_table(const Table& rows, std::string_view alignment, std::string_view indent) {
  print_table(rows.size(), [&](std::size_t index) { return rows[index]; }, alignment, indent);
}

void print_table(std::size_t row_count, const std::function<Table::value_type(std::size_t)>& row_at,
                 std::string_view alignment, std::string_view indent) {
  std::vector<std::size_t> widths(alignment.size());
  for (std::size_t index = 0; index < row_count; ++index) {
    const auto row = row_at(index);
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths.at(i) = std::max(widths.at(i), shown_width(row[i]));
    }
  }
  for (std::size_t index = 0; index < row_count; ++index) {
    const auto row = row_at(index);
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - shown_width(row[i]), ' ');
      line += alignment[i] == 'r' ? text(padding, row[i], "  ") : text(row[i], padding, "  ");
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

void say_refused_entries(const EntryGraphs& entries) {
  for (const EntryGraph& entry : entries) {
    if (entry.refusal)
      say("The entry ", quote(entry.name), " is saved without its layers: ", entry.refusal->what());
  }
}

Json refused_entries_as_json(const EntryGraphs& entries) {
  Json::List names;
  for (const EntryGraph& entry : entries) {
    if (entry.refusal) names.emplace_back(entry.name);
  }
  return Json::list(names);
}

}  // namespace kvant::core::command
