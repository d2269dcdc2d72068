#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>
#include <vector>

#include "graph/entry_graph.h"
#include "serialization/json.h"

// What the subcommands print: lines, tables and JSON.
namespace kvant::core::command {

// Reports go to standard output. If that is this file they go to standard error, or else nowhere.
void keep_reports_out_of(const struct stat& file);

void print_part(std::string_view part);
void print_line(const std::string& line);
template <class... Parts>
void say(const Parts&... parts) {
  print_line(text(parts...));
}

// To standard error: what the user should know, though the work goes on.
void print_warning(const std::string& message);
template <class... Parts>
void warn(const Parts&... parts) {
  print_warning(text(parts...));
}

std::string with_decimals(double number, int decimals);
// Such as "3.41 M", with `unit` after the prefix.
std::string with_prefix(double number, std::string_view unit = "");

// Lines up the cells. `alignment` has an 'l' or an 'r' for each column.
using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows, std::string_view alignment, std::string_view indent = "  ");
// The same for rows that are made on demand.
void print_table(std::size_t row_count, const std::function<Table::value_type(std::size_t)>& row_at,
                 std::string_view alignment, std::string_view indent = "  ");

// Of a model that was saved: the entries of which only a refusal is left.
void say_refused_entries(const EntryGraphs& entries);
Json refused_entries_as_json(const EntryGraphs& entries);

inline void print_json(const Json& json) { print_line(json.text()); }

}  // namespace kvant::core::command
