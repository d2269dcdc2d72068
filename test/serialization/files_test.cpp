#include "serialization/files.h"

#include <sys/stat.h>

#include "serialization/formats.h"
#include "serialization/labels/labels.h"
#include "serialization/npy/npy.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

using namespace std::string_literals;

TEST(Files, SayWhyTheyCannotBeRead) {
  const ScratchFolder folder;
  EXPECT_TRUE(fails_with([&] { read_file(folder.path("absent")); }, "absent: cannot open it"));
  EXPECT_TRUE(fails_with([&] { read_file(folder.path()); }, "it is a folder"));
  EXPECT_TRUE(fails_with([&] { read_file("/dev/zero"); }, "it is a device"));
  ASSERT_EQ(mkfifo(folder.path("pipe").c_str(), 0600), 0);
  EXPECT_EQ(read_file(folder.path("pipe")).size(), 0U);
}

TEST(Formats, NameWhatPeopleMistakeForAModel) {
  const auto import_text = [](const std::string& content) {
    return [content] { import_model(Bytes::copy_of(content.data(), content.size())); };
  };
  EXPECT_TRUE(fails_with(import_text(""), "it is empty"));
  EXPECT_TRUE(fails_with(import_text("version https://git-lfs.example/spec/v1\n"), "Git LFS"));
  EXPECT_TRUE(fails_with(import_text("<!DOCTYPE html>\n<html>"), "web page"));
}

Tensor parse_npy_parts(const std::string& literal, const std::string& data) {
  const std::string file =
      "\x93NUMPY\1\0"s + static_cast<char>(literal.size()) + '\0' + literal + data;
  keep_seed("npy", file);
  return parse_npy(Bytes::copy_of(file.data(), file.size()));
}

TEST(Npy, GivesBackWhatWasSavedAndRefusesEveryCut) {
  const ScratchFolder folder;
  Random random(1);
  for (const DType dtype :
       {DType::float32, DType::float16, DType::int8, DType::uint16, DType::int64, DType::boolean}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3}, Shape{2, 1, 3}}) {
      const Tensor tensor = random.tensor(dtype, shape);
      write_file(folder.path("a.npy"), {bytes_in(npy_header_for(dtype, shape.dims())),
                                        as_npy_stores(tensor).bytes().span()});
      keep_seed("npy", folder.read("a.npy"));
      EXPECT_TRUE(identical(load_npy(folder.path("a.npy")), tensor));
    }
  }
  const Bytes file = read_file(folder.path("a.npy"));
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_THROW(parse_npy(file.slice(0, size)), Error) << size;
  }
}

TEST(Npy, ReadsEitherOrderOfBytesAndOfElements) {
  const Tensor tensor = parse_npy_parts("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}",
                                        "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  EXPECT_TRUE(identical(tensor, Tensor::of_ints(DType::int16, {2, 3}, {1, 2, 3, 4, 5, 256})));
  EXPECT_TRUE(fails_with(
      [] { parse_npy_parts("{'descr': '<c8', 'fortran_order': False, 'shape': ()}", "12345678"); },
      "'c8'"));
}

TEST(Labels, ReadTheSameHoweverTheyWereSaved) {
  for (const std::string& content : {
           "cat\nhot dog, 2\nowl"s,
           "\xef\xbb\xbf"
           "cat\r\nhot dog, 2\r\nowl\r\n"s,
           "\n cat\t\r\r\"hot dog, 2\"\n\nowl\xc2\xa0\n\n"s,
           "0 cat\n1  hot dog, 2\n2\towl\n"s,
           "3: owl\n1: cat\n2: hot dog, 2\n"s,
           "0,cat\n1,\"hot dog, 2\"\n2,owl\n"s,
           "{0: 'cat', 1: \"hot dog, 2\",\n 2: 'owl'}"s,
           R"({"task": "detect", "names": {"0": "cat", "1": "hot dog, 2", "2": "\u006fwl"}})"s,
           R"(["cat", "hot dog, 2", "owl"])"s,
           "['c\\x61t', 'hot dog, 2',\n 'owl',\n]"s,
           R"({"id2label": {"2": "owl", "0": "cat", "1": "hot dog, 2"}, "size": 1.5})"s,
           "\"cat\",\n\"hot dog, 2\",\n\"owl\""s,
           "\"0\",\"cat\",\n\"1\",\"hot dog, 2\",\n\"2\",\"owl\",\n,,\n"s,
           "label,id\nowl,2\n,\ncat,0\n\"hot dog, 2\",1\n"s,
           "0.0,cat\n,\n1.0,hot dog, 2\n2.0,owl\n"s,
           "id;Name\n1;cat\n2;hot dog, 2\n3;owl\n"s,
           "index,mid,display_name\n0,/m/1,cat\n1,/m/2,\"hot dog, 2\"\n2,/m/3,owl\n"s,
           "cat,\"hot dog, 2\",owl\n"s,
       }) {
    EXPECT_EQ(parse_labels(content, 3), (Labels{"cat", "hot dog, 2", "owl"})) << content;
  }
  EXPECT_EQ(parse_labels("\xff\xfe"
                         "a\0\r\0\n\0\xe9\0"s,
                         2),
            (Labels{"a", "\xc3\xa9"}));
  EXPECT_EQ(parse_labels("\xfe\xff\xd8\x3d\xde\x00"s, 1), Labels{"\xf0\x9f\x98\x80"});
  EXPECT_TRUE(fails_with([] { parse_labels("\xfe\xff\xd8\x3d"s, 1); }, "UTF-16 is damaged"));
  EXPECT_EQ(parse_labels(R"(['it\'s', 'a "]"'])", 2), (Labels{"it's", "a \"]\""}));
}

TEST(Labels, TellIndexesFromNames) {
  EXPECT_EQ(parse_labels("0 cat\n2 owl", 3), (Labels{"cat", "class 1", "owl"}));
  EXPECT_EQ(parse_labels("30 km/h\n50 km/h", 2), (Labels{"30 km/h", "50 km/h"}));
  EXPECT_EQ(parse_labels("1 star\n2 stars\n3 stars", 3), (Labels{"1 star", "2 stars", "3 stars"}));
  EXPECT_EQ(parse_labels("0.5 mm\n1.0 cm", 2), (Labels{"0.5 mm", "1.0 cm"}));
  EXPECT_EQ(parse_labels("{\n\"\n,\n}\n;", 5), (Labels{"{", "\"", ",", "}", ";"}));
  EXPECT_EQ(parse_labels("0\n1\n", 2), (Labels{"0", "1"}));
  EXPECT_EQ(parse_labels("[pad]\n\x1b[unk]", 2), (Labels{"[pad]", "\\x1b[unk]"}));
}

TEST(Labels, SayWhenTheyDoNotFit) {
  EXPECT_TRUE(fails_with([] { parse_labels("a\nb\n\n", 3); }, "2 names, but the model has 3"));
  EXPECT_TRUE(fails_with([] { parse_labels("0 a\n7 b", 3); }, "indexes run to 7"));
  EXPECT_TRUE(fails_with([] { parse_labels("0 a\n1 b\n1 c", 2); }, "given twice"));
  const std::map<std::string, std::string> metadata = {
      {"author", "a\nb"}, {"labels.txt", "x\ny\nz"}, {"names", "{0: 'c', 1: 'd'}"}};
  EXPECT_EQ(labels_in_metadata(metadata, 2), (Labels{"c", "d"}));
  EXPECT_FALSE(labels_in_metadata(metadata, 4));
}

}  // namespace
}  // namespace kvant::core::testing
