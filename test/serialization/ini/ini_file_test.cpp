#include "serialization/ini/ini_file.h"

#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

std::string parsed_ini(std::string_view content) {
  std::string shown;
  for (const ini::Section& section : ini::parse(content)) {
    shown += text("[", section.name, "]");
    for (const ini::Entry& entry : section.entries) shown += text(entry.key, "=", entry.value, "|");
  }
  return shown;
}

TEST(IniFile, ReadsFilesAsPeopleSaveThem) {
  for (const std::string& content : std::vector<std::string>{
           "[Fc1]\nunit = 3\nsize = 1,2\n", "\xef\xbb\xbf[Fc1]\r\nunit = 3\r\nsize = 1,2\r\n",
           "[Fc1]\runit = 3\rsize = 1,2",
           "; about\n\n  [ Fc1 ]  # a layer [first]\n\tUNIT\t=\t3\t# three\n \nSize=1,2;two\n",
           "[Fc1]\nunit = \"3\" # it's \"3\"\nsize = '1,2'\n",
           "[Fc1]\nunit\xc2\xa0= 3 # in C:\\\nsize = 1,\\\n  2\n",
           "#" + std::string(5000, 'x') + "\n[Fc1]\nunit = \"3\" ;" + std::string(5000, 'x') +
               "\nsize = 1,2"}) {
    EXPECT_EQ(parsed_ini(content), "[Fc1]unit=3|size=1,2|") << printable(content);
    EXPECT_TRUE(ini::starts_with_section(content));
  }
  EXPECT_EQ(parsed_ini({"\xff\xfe[\0a\0]\0\n\0k\0=\0v\0", 16}), "[a]k=v|");
  EXPECT_FALSE(ini::starts_with_section("# only a comment\ntext"));
}

TEST(IniFile, KeepsValuesWhole) {
  const std::string list(3000, 'v');
  EXPECT_EQ(parsed_ini("[a]\nk = " + list + " # c"), "[a]k=" + list + "|");
  const std::string marks(3000, '#');
  EXPECT_EQ(parsed_ini("[a:1]\nk = '" + marks + "'\nl = 2" + marks), "[a:1]k=" + marks + "|l=2|");
  EXPECT_EQ(parsed_ini("[a]\np = \"x;#y\"\nq = \"d\\f\"\nr =\ns = \"\" # c\nt = a=b\nu = # c"),
            "[a]p=x;#y|q=d\\f|r=|s=|t=a=b|u=|");
}

TEST(IniFile, ReadsManySectionsInOrder) {
  std::string content;
  for (int i = 0; i < 20000; ++i) content += text("[s", i, "]\nkey = ", i, "\n");
  const auto sections = ini::parse(content);
  ASSERT_EQ(sections.size(), 20000U);
  for (int i = 0; i < 20000; ++i) ASSERT_EQ(sections[i].entries.at(0).value, text(i));
}

TEST(IniFile, RefusesWhatIniparserWouldMisreadOrPrint) {
  const auto refuses = [](std::string_view content, std::string_view words) {
    return fails_with([&] { ini::parse(content); }, words);
  };
  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(refuses("[a]\n\n[A]", "line 3: the section [A] is repeated; it is also on line 1"));
  EXPECT_TRUE(refuses("[a]\nk=1\nK=2", "line 3: the key 'k' is repeated in [a]"));
  EXPECT_TRUE(refuses("[a]\r\nunit: 3", "line 2: found 'unit: 3'; expected key = value"));
  EXPECT_TRUE(refuses("[a", "expected [name]"));
  EXPECT_TRUE(refuses("[ ]", "expected [name]"));
  EXPECT_TRUE(refuses("[a]\nk = \"x", "is not closed"));
  EXPECT_TRUE(refuses("[a]\nk = \"x\", \"y\"", "text follows the closing quote"));
  EXPECT_TRUE(refuses(std::string_view("[a]\nk = x\0y", 11), "zero byte"));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace kvant::core::testing
