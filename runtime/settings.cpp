#include "runtime/settings.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <set>

#include "base/error.h"
#include "serialization/files.h"
#include "serialization/ini/ini_file.h"
#include "serialization/ini/words.h"

namespace kvant::core {
namespace {

constexpr const char* system_settings_file = "/etc/kvant/kvant.ini";
constexpr std::int64_t most_threads = 1024;

struct SettingKind {
  std::string_view key;
  const char* variable;
  bool (*is_set)(const Settings&);
  void (*set)(Settings&, const std::string& word);  // in lower case
};

constexpr SettingKind setting_kinds[] = {
    {"backend", "KVANT_BACKEND", [](const Settings& given) { return !given.backend.empty(); },
     [](Settings& settings, const std::string& word) { settings.backend = word; }},
    {"isa", "KVANT_ISA", [](const Settings& given) { return !given.isa.empty(); },
     [](Settings& settings, const std::string& word) { settings.isa = word; }},
    {"threads", "KVANT_THREADS", [](const Settings& given) { return given.threads != 0; },
     [](Settings& settings, const std::string& word) {
       settings.threads =
           word == "auto" ? 0 : static_cast<int>(ini::parse_integer(word, 0, most_threads));
     }},
    {"blas", "KVANT_BLAS", [](const Settings& given) { return given.use_blas.has_value(); },
     [](Settings& settings, const std::string& word) {
       if (word == "auto") return;
       settings.use_blas =
           within([&] { return ini::parse_truth(word); }, "expected auto, on or off");
     }},
    {"seed", "KVANT_SEED", [](const Settings& given) { return given.seed != 0; },
     [](Settings& settings, const std::string& word) { settings.seed = parse_seed(word); }},
    {"cores", "KVANT_CORES", [](const Settings& given) { return !given.cores.empty(); },
     [](Settings& settings, const std::string& word) { settings.cores = word; }},
};

// Empty where it is unset, and in a program that runs with raised privileges.
std::string_view environment_value(const char* variable) {
  const char* value = secure_getenv(variable);
  return value == nullptr ? "" : value;
}

// The keys of [kvant], and those before any section.
ini::Section settings_section(const std::vector<ini::Section>& sections) {
  ini::Words keys;
  for (const SettingKind& kind : setting_kinds) keys.push_back(kind.key);
  ini::Section all;
  for (const ini::Section& section : sections) {
    if (!section.name.empty()) {
      within([&] { ini::choose("section", section.name, {"kvant"}); }, "line ", section.line);
    }
    for (const ini::Entry& entry : section.entries) {
      within([&] { ini::choose("key", entry.key, keys); }, "line ", entry.line);
      require(all.find(entry.key) == nullptr, "line ", entry.line, ": ", entry.key, " is repeated");
      all.entries.push_back(entry);
    }
  }
  return all;
}

ini::Section read_settings_file(const std::string& path, bool is_named) {
  if (!is_named && access(path.c_str(), F_OK) != 0) return {};
  const Bytes bytes =
      is_named ? within([&] { return read_file(path); }, "KVANT_CONFIG") : read_file(path);
  return within([&] { return settings_section(ini::parse(as_text(bytes.span()))); },
                printable(path));
}

}  // namespace

std::uint64_t parse_seed(std::string_view word) {
  std::uint64_t seed = 0;
  const auto [stop, error] = std::from_chars(word.begin(), word.end(), seed);
  require(error == std::errc{} && stop == word.end(), quote(word),
          " is not a whole number from 0 to 2^64 - 1");
  return seed;
}

std::vector<int> parse_cores(std::string_view list) {
  if (list.empty() || list == "auto") return {};
  std::set<int> cores;
  for (const std::string_view part : ini::split(list, ',')) {
    const std::size_t dash = part.find('-');
    const auto number = [](std::string_view word, std::int64_t lowest) {
      return static_cast<int>(ini::parse_integer(ini::trimmed(word), lowest, most_threads - 1));
    };
    const int first = number(part.substr(0, dash), 0);
    const int last = dash == std::string_view::npos ? first : number(part.substr(dash + 1), first);
    for (int core = first; core <= last; ++core) cores.insert(core);
  }
  return {cores.begin(), cores.end()};
}

void use_settings(const Settings& given, const std::function<void(const Settings&)>& use) {
  require(given.threads >= 0 && given.threads <= most_threads, "the thread count is ",
          given.threads, "; expected 0 to ", most_threads);
  const std::string_view named = environment_value("KVANT_CONFIG");
  const std::string path(named.empty() ? system_settings_file : named);
  const ini::Section file = read_settings_file(path, !named.empty());

  Settings settings = given;
  std::string sources;
  for (const SettingKind& kind : setting_kinds) {
    if (kind.is_set(given)) continue;
    std::string_view word = ini::trimmed(environment_value(kind.variable));
    std::string source = kind.variable;
    if (const ini::Entry* entry = file.find(kind.key); word.empty() && entry != nullptr) {
      word = ini::trimmed(entry->value);
      source = text(printable(path), ", line ", entry->line);
    }
    if (word.empty()) continue;
    within([&] { kind.set(settings, ini::lowercase(word)); }, source);
    sources += text(sources.empty() ? "" : "; ", kind.key, " is ", quote(word), " by ", source);
  }
  if (settings.isa == "auto") settings.isa.clear();
  try {
    use(settings);
  } catch (const Error& error) {
    if (sources.empty()) throw;
    fail(error.fault(), error.what(), " (", sources, ")");
  }
}

}  // namespace kvant::core
