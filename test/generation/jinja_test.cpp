#include "generation/jinja/interpreter.h"
#include "test/support/running.h"
#include "test/support/seeds.h"

// test/bindings/test_generation.py holds it beside Jinja itself.
namespace kvant::core::generation::jinja {
namespace {

using testing::fails_with;

std::string rendered(const std::string& source) {
  testing::keep_seed("jinja", source);
  return render(parse(source), {});
}

std::string repeated(std::string_view part, int times) {
  std::string whole;
  while (times-- > 0) whole += part;
  return whole;
}

TEST(Jinja, RendersStatementsAndExpressions) {
  const std::pair<const char*, const char*> cases[] = {
      {"  {% if 1 > 2 %}\na{% elif 'b' in 'abc' %}\nb{% else %}c{% endif %}\n{{- ' d ' | trim -}}  "
       "e\n",
       "bde"},
      {"{% set n = namespace(a=0) %}{% for i in range(5) if i is odd %}{% set n.a = n.a + i %}"
       "{% set b = 1 %}{{ loop.index }}{% endfor %}{{ n.a }}{{ b }}",
       "124"},
      {"{% macro f(a, b='!') %}{{ a ~ b }}{% endmacro %}{{ f(-7 // 2) }}{{ f(-7 % 2, b=none) }}",
       "-4!1None"},
      {"{{ {'a': [1, true, 'é\"']} | tojson }}{{ 'a,b'.split(',')[::-1] }}",
       R"({"a": [1, true, "é\""]}['b', 'a'])"},
      {"{% for k, v in {'a': 1, 'b': 2}.items() %}{{ k }}{% break %}{% endfor %}{# c #}{{ 'né'[-1] "
       "}}",
       "aé"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(rendered(source), expected);
}

TEST(Jinja, WhatItLacksIsNamedWithItsLine) {
  EXPECT_TRUE(
      fails_with([] { rendered("\n{{ 1 | wordwrap }}"); }, "line 2: the filter 'wordwrap'"));
  EXPECT_TRUE(fails_with([] { rendered("{% include 'a' %}"); }, "line 1 has 'include'"));
  EXPECT_TRUE(fails_with([] { rendered("{% if 1 %}"); }, "has the end; expected endif"));
  EXPECT_TRUE(fails_with([] { rendered("{{ 'a }}"); }, "a string does not end"));
  EXPECT_TRUE(
      fails_with([] { rendered("{{ raise_exception('No') }}"); }, "refuses the messages: 'No'"));
}

TEST(Jinja, NoTemplateTakesEndlessTimeMemoryOrStack) {
  const std::string loop = "{% set n = namespace(a='a') %}{% for i in range(99999) %}";
  const std::pair<std::string, const char*> cases[] = {
      {loop + loop + "{% endfor %}{% endfor %}", "takes too long"},
      {loop + "{% set n.a = n.a + n.a %}{% endfor %}", "a value takes more than"},
      {loop + "{% set n.a = [n.a] %}{% endfor %}", "nests deeper than 32"},
      {loop + "{% set n.a = n %}{% endfor %}", "a namespace is put into a value"},
      {loop + repeated("text", 100) + "{% endfor %}", "writes more than"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "macros nest too deeply"},
      {"{{ range(0, -1, 0) }}", "longer than"},
      {"{{ 99999 * 99999 }}", "too large"},
      {"{{" + repeated("(", 9999) + "}}", "nests deeper than 100"},
      {"{{ 1" + repeated("+1", 9999) + "}}", "nests deeper than 100"},
      {repeated("{% if 1 %}", 9999), "nests deeper than 100"},
  };
  for (const auto& [source, words] : cases)
    EXPECT_TRUE(fails_with([&text = source] { render(parse(text), {}); }, words))
        << source.substr(0, 99);
}

}  // namespace
}  // namespace kvant::core::generation::jinja
