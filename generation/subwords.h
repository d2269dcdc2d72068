#pragma once

#include <memory>

#include "generation/vocabulary.h"

namespace kvant::core::generation {

// Turns text with no special tokens into normal ones, and those back.
class Subwords {
 public:
  virtual ~Subwords() = default;

  // Of valid UTF-8.
  virtual void encode(std::string_view text, Tokens& tokens) const = 0;
  // The bytes of a normal token, or of a byte's.
  virtual std::string decode(Token token) const = 0;
  // Whether `encode` puts a space in front.
  virtual bool adds_space() const { return false; }
  virtual bool usually_adds_start_token() const = 0;
};

// The vocabulary must outlive these.
std::unique_ptr<Subwords> make_byte_pairs(const Metadata& metadata, const Vocabulary& vocabulary);
std::unique_ptr<Subwords> make_sentence_pieces(const Metadata& metadata,
                                               const Vocabulary& vocabulary);

}  // namespace kvant::core::generation
