pcre2 = dependency('libpcre2-8', required: get_option('generation'))
with_generation = pcre2.found() and cpp.has_header('utf8.h', required: get_option('generation'))

generation_sources = files(
  'byte_pairs.cpp',
  'chat_format.cpp',
  'generator.cpp',
  'jinja/builtins.cpp',
  'jinja/interpreter.cpp',
  'jinja/lexer.cpp',
  'jinja/parser.cpp',
  'jinja/value.cpp',
  'merging.cpp',
  'metadata.cpp',
  'sentence_pieces.cpp',
  'special_tokens.cpp',
  'splitting.cpp',
  'text_stream.cpp',
  'tokenizer.cpp',
  'vocabulary.cpp',
)
sampler_sources = files('sampler.cpp')
