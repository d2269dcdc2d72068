/* Text from language models. Link libkvant-generation and libkvant; generation.hpp wraps this for
 * C++. The rules at the top of kvant.h hold here too. All text is UTF-8. */
#ifndef KVANT_GENERATION_H
#define KVANT_GENERATION_H

/* NOLINTBEGIN(modernize-*, performance-enum-size) */
#include <kvant/kvant.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As kvant_last_error, for the functions of this file. */
KVANT_API const char* kvant_generation_last_error(void);

/* A language model's tokenizer, runner and cache. The cache outlives a generation, so the next one
 * computes only what follows the beginning that they share. That never changes a result. */
typedef struct kvant_generator kvant_generator;

/* The model is a GGUF file, or was converted from one. It may be freed afterwards. */
KVANT_API kvant_status kvant_generator_create(const kvant_model* model,
                                              const kvant_settings* settings,
                                              kvant_generator** generator);
KVANT_API void kvant_generator_free(kvant_generator* generator);
/* Lent, to name its backend and to profile its last step. Do not resize or bind it. */
KVANT_API kvant_runner* kvant_generator_runner(kvant_generator* generator);
KVANT_API int32_t kvant_generator_has_chat_format(const kvant_generator* generator);

/* With no start token. A control token's spelling stays text unless `parse_control_tokens` is not
 * 0. The tokens last until the next call of this function. */
KVANT_API kvant_status kvant_generator_tokenize(kvant_generator* generator, const char* text,
                                                size_t bytes, int32_t parse_control_tokens,
                                                const int32_t** tokens, size_t* count);

typedef struct kvant_generation_options {
  size_t struct_size;
  int64_t max_new_tokens; /* by default, until the model ends or the context is full */
  int64_t context_tokens; /* the most for prompt and answer together; by default, the model's */

  /* These apply in this order. With no temperature, the likeliest token is taken. */
  float repetition_penalty;
  int32_t repetition_window; /* how many of the last tokens it applies to; by default 64 */
  int32_t top_k;
  float top_p;
  float min_p;
  float temperature;
  uint64_t seed; /* one seed gives the same tokens on every machine */

  /* The text ends before the first of these. */
  const char* const* stop_words;
  size_t stop_word_count;
  int32_t parse_control_tokens; /* for kvant_generator_start_text, with text that you trust */
  int32_t ignore_end;           /* not 0: go on past the model's end tokens */
} kvant_generation_options;

/* A role is "system", "user", "assistant" or "tool". What the content spells stays text. */
typedef struct kvant_message {
  const char* role;
  const char* content;
  size_t content_bytes; /* 0: it ends with a zero */
} kvant_message;

/* Each begins a generation, and unless it fails ends the one before. None runs the model yet.
 * A chat is the whole conversation so far, and is put into the file's chat format. */
KVANT_API kvant_status kvant_generator_start_chat(kvant_generator* generator,
                                                  const kvant_message* messages, size_t count,
                                                  const kvant_generation_options* options);
KVANT_API kvant_status kvant_generator_start_text(kvant_generator* generator, const char* text,
                                                  size_t bytes,
                                                  const kvant_generation_options* options);
KVANT_API kvant_status kvant_generator_start_tokens(kvant_generator* generator,
                                                    const int32_t* tokens, size_t count,
                                                    const kvant_generation_options* options);

/* Makes one token, and gives the text that is new: whole characters and then a zero, valid until
 * the next call. It may be empty, and is NULL once the generation has ended. `bytes` may be NULL.
 * After a failure it may be called again. */
KVANT_API kvant_status kvant_generator_next(kvant_generator* generator, const char** text,
                                            size_t* bytes);
/* From any thread, or a signal handler: makes the present generation end soon, with what it has. */
KVANT_API void kvant_generator_cancel(kvant_generator* generator);

typedef int32_t kvant_stop_reason;
enum {
  KVANT_NOT_STOPPED = 0,
  KVANT_STOP_END = 1, /* the model ended its text */
  KVANT_STOP_WORD = 2,
  KVANT_STOP_LENGTH = 3, /* max_new_tokens */
  KVANT_STOP_CONTEXT_FULL = 4,
  KVANT_STOP_CANCELLED = 5
};

/* Only the library makes this, so it may grow. */
typedef struct kvant_generation {
  const int32_t* prompt_tokens;
  size_t prompt_count;
  size_t reused_count;       /* of the prompt's tokens, those that the cache already held */
  const int32_t* new_tokens; /* without the one that ended the text */
  size_t new_count;
  const char* text; /* all that kvant_generator_next has given; no zero follows */
  size_t text_bytes;
  double prompt_tokens_per_s; /* of those not reused, until the first new token */
  double new_tokens_per_s;    /* after that one; 0 if there were none */
  kvant_stop_reason stop_reason;
} kvant_generation;

/* The present generation so far. It is valid until the generator is next used. */
KVANT_API const kvant_generation* kvant_generator_result(kvant_generator* generator);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
