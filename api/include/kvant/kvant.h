/* Kvant runs quantized neural networks. This is its C interface; kvant.hpp wraps it for C++.
 *
 * Errors: a function that can fail returns a status, and on failure leaves its results unwritten.
 * One that cannot fail returns 0 or NULL when it is given NULL or an index that does not exist.
 *
 * Threads: a model may be shared by any number of threads. Every other object belongs to one thread
 * at a time.
 *
 * Structs that start with `struct_size` may grow. Zero one, set `struct_size` to its sizeof, and
 * fill in what you need: zero always means the default. NULL in place of options means all
 * defaults.
 *
 * Lists of constants may grow too, so be ready for a status, type or scheme that is not here.
 */
#ifndef KVANT_KVANT_H
#define KVANT_KVANT_H

/* NOLINTBEGIN(modernize-*, performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KVANT_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef int32_t kvant_status;
enum {
  KVANT_OK = 0,
  KVANT_ERROR_INVALID_ARGUMENT = 1, /* the caller's values, or a layer's, do not add up */
  KVANT_ERROR_BAD_FILE = 2,         /* damaged, cut or foreign content */
  KVANT_ERROR_UNSUPPORTED = 3,      /* valid, but beyond this version */
  KVANT_ERROR_IO = 4,
  KVANT_ERROR_LIMIT = 5,       /* past a stated size limit */
  KVANT_ERROR_UNAVAILABLE = 6, /* a backend or instruction set that this machine lacks */
  KVANT_ERROR_DEVICE = 7,
  KVANT_ERROR_OUT_OF_MEMORY = 8,
  KVANT_ERROR_INTERNAL = 9,
  KVANT_ERROR_CANCELLED = 10
};

/* The message of this thread's last failure. The next failure replaces it. Never NULL. */
KVANT_API const char* kvant_last_error(void);

/* Such as "1.2.3". */
KVANT_API const char* kvant_version(void);

/* ---- Tensors ---- */

/* 4-bit values are packed over the whole tensor, low nibble first. A bool is one byte, 0 or 1. */
typedef int32_t kvant_dtype;
enum {
  KVANT_FLOAT32 = 0,
  KVANT_FLOAT16 = 1,
  KVANT_INT8 = 2,
  KVANT_UINT8 = 3,
  KVANT_INT16 = 4,
  KVANT_UINT16 = 5,
  KVANT_INT32 = 6,
  KVANT_INT64 = 7,
  KVANT_INT4 = 8,
  KVANT_UINT4 = 9,
  KVANT_BOOL = 10,
  KVANT_FLOAT64 = 11,
  KVANT_BFLOAT16 = 12,
  KVANT_UINT32 = 13,
  KVANT_UINT64 = 14,
  /* GGUF's block types. Their bytes are those of the file, with the scales among them, so they have
   * no kvant_quantization. They can be made, saved, read as floats and be a function's operands,
   * but never its result. */
  KVANT_Q4_0 = 15,
  KVANT_Q4_1 = 16,
  KVANT_Q5_0 = 17,
  KVANT_Q5_1 = 18,
  KVANT_Q8_0 = 19,
  KVANT_Q2_K = 20,
  KVANT_Q3_K = 21,
  KVANT_Q4_K = 22,
  KVANT_Q5_K = 23,
  KVANT_Q6_K = 24,
  KVANT_IQ4_NL = 25,
  KVANT_IQ4_XS = 26
};

/* Such as "int8"; NULL for a number that is no type. */
KVANT_API const char* kvant_dtype_name(kvant_dtype dtype);

/* A dimension that the runner's inputs decide. */
#define KVANT_DYNAMIC (-1)

typedef struct kvant_shape {
  size_t rank; /* at most 8; 0 is a scalar */
  const int64_t* dims;
} kvant_shape;

typedef int32_t kvant_scheme;
enum { KVANT_NOT_QUANTIZED = 0, KVANT_PER_TENSOR = 1, KVANT_PER_AXIS = 2, KVANT_PER_BLOCK = 3 };

/* real = scale * (code - zero_point) */
typedef struct kvant_quantization {
  kvant_scheme scheme;
  int32_t axis; /* per axis and per block */
  /* Per block. The parameters are laid out like the tensor, with `axis` divided by this, rounded
   * up. */
  int64_t block_size;
  size_t count;
  const float* scales;
  const int32_t* zero_points; /* you may pass NULL for zeros */
} kvant_quantization;

/* Dense row-major elements, with their quantization if they are codes. You own a tensor that a
 * function made for you. One that a model, runner or list lends lives as long as the lender. */
typedef struct kvant_tensor kvant_tensor;

/* Copies `data`, which must have exactly `bytes` for this type and shape; NULL gives zeros.
 * `quantization` may be NULL. */
KVANT_API kvant_status kvant_tensor_create(kvant_dtype dtype, kvant_shape shape, const void* data,
                                           size_t bytes, const kvant_quantization* quantization,
                                           kvant_tensor** tensor);
/* Does nothing for NULL or a lent tensor. */
KVANT_API void kvant_tensor_free(kvant_tensor* tensor);

/* The pointers that these give belong to the tensor. */
KVANT_API const char* kvant_tensor_name(const kvant_tensor* tensor); /* "" if it has none */
KVANT_API kvant_dtype kvant_tensor_dtype(const kvant_tensor* tensor);
KVANT_API kvant_shape kvant_tensor_shape(const kvant_tensor* tensor);
/* What the file calls a dimension of an input or output, such as "batch"; "" if nothing. */
KVANT_API const char* kvant_tensor_dim_name(const kvant_tensor* tensor, size_t axis);
KVANT_API kvant_quantization kvant_tensor_quantization(const kvant_tensor* tensor);

typedef struct kvant_source {
  const char* name;        /* the tensor's own, where a TFLite signature gives it another */
  int32_t index;           /* among the tensors of its TFLite subgraph; otherwise -1 */
  int32_t is_inner;        /* not 0: an output only because of `keep_inner_tensors` */
  kvant_shape shape;       /* with the file's usual size, or else 1, for a dynamic dimension */
  int32_t has_usual_shape; /* not 0: the file gives those sizes */
} kvant_source;

/* What the model's file says of an input or output. */
KVANT_API kvant_source kvant_tensor_source(const kvant_tensor* tensor);
/* Both are 0 while a dimension is dynamic. */
KVANT_API size_t kvant_tensor_count(const kvant_tensor* tensor);
KVANT_API size_t kvant_tensor_bytes(const kvant_tensor* tensor);
/* Aligned for its elements. NULL for a model's inputs and outputs, which only describe. */
KVANT_API void* kvant_tensor_data(const kvant_tensor* tensor);

/* Read and write all `count` elements as real numbers, whatever the type. No allocation. */
KVANT_API kvant_status kvant_tensor_read_floats(const kvant_tensor* tensor, float* values,
                                                size_t count);
KVANT_API kvant_status kvant_tensor_write_floats(kvant_tensor* tensor, const float* values,
                                                 size_t count);

/* ---- Files of tensors ---- */

typedef struct kvant_tensor_list kvant_tensor_list;

/* Writes a .kvant file. If it fails, an earlier file at `path` stays whole. */
KVANT_API kvant_status kvant_tensors_save(const char* path, const char* const* names,
                                          const kvant_tensor* const* tensors, size_t count);
/* Reads a .kvant, safetensors or GGUF file. The list is sorted by name. */
KVANT_API kvant_status kvant_tensors_load(const char* path, kvant_tensor_list** list);
/* The tensors of one subgraph of a .tflite file in memory, by their indexes. Constants have their
 * data, and the others only describe. The list gives NULL for one of a type that Kvant lacks. */
KVANT_API kvant_status kvant_tflite_tensors_load(const void* data, size_t bytes, size_t subgraph,
                                                 kvant_tensor_list** list);
KVANT_API void kvant_tensor_list_free(kvant_tensor_list* list);
KVANT_API size_t kvant_tensor_list_count(const kvant_tensor_list* list);
KVANT_API kvant_tensor* kvant_tensor_list_at(kvant_tensor_list* list, size_t index);

/* ---- Models ---- */

/* Immutable. It owns its bytes: the file or memory that it came from may change or go. */
typedef struct kvant_model kvant_model;

typedef struct kvant_load_options {
  size_t struct_size;
  /* Where the files that the model refers to lie. By default, beside the model's file; a model in
   * memory may refer to none. */
  const char* folder;
  const char* weights; /* for an INI model: its weights file, in place of the one that it names */
  /* The most bytes that the model and all its runners may hold together: the file, constants,
   * packed weights and arenas. A call that needs more fails with KVANT_ERROR_LIMIT. 0: no limit. */
  size_t memory_limit;

  /* The rest is for the default entry of a TFLite or ONNX model. */
  /* A shape for each input, in place of the file's. It may hold KVANT_DYNAMIC. */
  const kvant_shape* input_shapes;
  size_t input_shape_count;
  /* Not 0: each tensor that the file's main graph computes is one more output, after the model's
   * own. That takes memory, and keeps layers from being fused. */
  int32_t keep_inner_tensors;
} kvant_load_options;

/* .tflite, .onnx, .gguf, .kvant or INI, whichever the content is. */
KVANT_API kvant_status kvant_model_load(const char* path, const kvant_load_options* options,
                                        kvant_model** model);
KVANT_API kvant_status kvant_model_load_memory(const void* data, size_t bytes,
                                               const kvant_load_options* options,
                                               kvant_model** model);
/* Writes a .kvant file with all the entries; of one that cannot run, it keeps only the reason. If
 * it fails, an earlier file at `path` stays whole. */
KVANT_API kvant_status kvant_model_save(const kvant_model* model, const char* path);
/* Its runners stay usable. */
KVANT_API void kvant_model_free(kvant_model* model);

/* Entries are the ways to call a model, such as a TFLite file's signatures. They share its weights
 * and variables. The first is the default, which the model itself stands for; its name is "" if the
 * file gives none. If the default is unsupported and another is not, the model loads with no inputs
 * or outputs, and making a runner of it gives the refusal. */
KVANT_API size_t kvant_model_entry_count(const kvant_model* model);
KVANT_API const char* kvant_model_entry_name(const kvant_model* model, size_t index);
/* Lends the same model standing for this entry: to describe it, make runners or quantize. Fails
 * with the entry's refusal if it cannot run. */
KVANT_API kvant_status kvant_model_entry(const kvant_model* model, const char* name,
                                         const kvant_model** entry);

KVANT_API size_t kvant_model_input_count(const kvant_model* model);
KVANT_API size_t kvant_model_output_count(const kvant_model* model);
/* Lent descriptions with no data. Their shapes may hold KVANT_DYNAMIC. */
KVANT_API const kvant_tensor* kvant_model_input(const kvant_model* model, size_t index);
KVANT_API const kvant_tensor* kvant_model_output(const kvant_model* model, size_t index);
/* By name or by alias: a TFLite signature's names, and its tensors' names. */
KVANT_API kvant_status kvant_model_find_input(const kvant_model* model, const char* name,
                                              size_t* index);
KVANT_API kvant_status kvant_model_find_output(const kvant_model* model, const char* name,
                                               size_t* index);

/* Metadata is sorted by key. A value is any bytes, followed by a zero that `bytes` does not count;
 * `bytes` may be NULL. An unknown key gives NULL. */
KVANT_API size_t kvant_model_metadata_count(const kvant_model* model);
KVANT_API const char* kvant_model_metadata_key(const kvant_model* model, size_t index);
KVANT_API const char* kvant_model_metadata(const kvant_model* model, const char* key,
                                           size_t* bytes);

/* What else the file says of itself, under the keys in docs/api.md; NULL if nothing. */
KVANT_API const char* kvant_model_property(const kvant_model* model, const char* key);

/* ---- Class names ---- */

typedef struct kvant_labels kvant_labels;

/* Names `class_count` classes from a label file or, if `path` is NULL, from the model's metadata.
 * A file of another length is an error. Where a model has no names they are "class 0" and so on. */
KVANT_API kvant_status kvant_labels_load(const kvant_model* model, const char* path,
                                         size_t class_count, kvant_labels** labels);
KVANT_API void kvant_labels_free(kvant_labels* labels);
/* UTF-8 with no control characters. */
KVANT_API const char* kvant_labels_name(const kvant_labels* labels, size_t index);

/* ---- Runners ---- */

/* Holds one model's working memory, threads and recurrent state. */
typedef struct kvant_runner kvant_runner;

typedef int32_t kvant_switch;
enum { KVANT_DEFAULT = 0, KVANT_OFF = 1, KVANT_ON = 2 };

/* What is left at zero comes from the environment, then kvant.ini, then the machine. */
typedef struct kvant_settings {
  size_t struct_size;
  const char* backend; /* "auto", "cpu", "cuda" or "reference" */
  const char* isa;     /* the most that the CPU backend may use, such as "avx2"; or "auto" */
  int32_t threads;
  /* Whether a model with no quantized weights may use OpenBLAS. By default it does only on
   * processors where Kvant has no vector multiply-add of its own, such as x86 before AVX2. */
  kvant_switch blas;
  /* Of a model's random operators. Runners with one seed draw the same numbers, on any machine, and
   * each run draws new ones. */
  uint64_t seed;
  /* Where runs take place, such as "2,4-7". The calling thread moves there for each run. */
  const char* cores;
} kvant_settings;

KVANT_API kvant_status kvant_runner_create(const kvant_model* model, const kvant_settings* settings,
                                           kvant_runner** runner);
/* Frees the runners that it lent too. Does nothing for NULL or a lent runner. */
KVANT_API void kvant_runner_free(kvant_runner* runner);
/* Lends a runner for an entry of the model, the same one each time. It has its own inputs, outputs,
 * shapes and bindings, and shares this runner's threads and variables. Together they belong to one
 * thread at a time, and a reset or cancel acts on all. After this call no resize resets the state.
 */
KVANT_API kvant_status kvant_runner_entry(kvant_runner* runner, const char* name,
                                          kvant_runner** entry);
/* What it runs on, such as "cpu (avx2, 4 threads)". */
KVANT_API const char* kvant_runner_backend(const kvant_runner* runner);

/* Lent tensors that follow the runner: their data moves at a resize or a bind, and an output whose
 * size depends on the data has its shape after each run. If its largest size is not known, as
 * after a loop, each run may move it too. Until the first resize, a dynamic dimension has the
 * file's usual size, or 1. */
KVANT_API kvant_status kvant_runner_input(kvant_runner* runner, size_t index, kvant_tensor** input);
KVANT_API kvant_status kvant_runner_output(kvant_runner* runner, size_t index,
                                           kvant_tensor** output);

/* One shape for each input. Unless they are the present ones, this moves all inputs and outputs,
 * drops bindings and resets the state. If it fails, the runner stays as it was. An input that was
 * bound must then be bound again, or its tensor or data asked for; until then, running fails. */
KVANT_API kvant_status kvant_runner_resize(kvant_runner* runner, const kvant_shape* shapes,
                                           size_t count);
/* Gives one input another shape, and zeros, at once; its binding is dropped as above. The other
 * inputs keep their contents and bindings, but may move. Only when the runner next runs, or an
 * output is asked for or bound, must all shapes agree. That call does the rest of a resize: it
 * moves the outputs, drops their bindings and resets the state. It leaves the inputs where they
 * are. */
KVANT_API kvant_status kvant_runner_resize_input(kvant_runner* runner, size_t index,
                                                 kvant_shape shape);

typedef int32_t kvant_memory_kind;
enum {
  KVANT_HOST_MEMORY = 0,
  /* From cudaMalloc in the runner's context, aligned to 16 bytes; for the backend "cuda". Your work
   * on it must have ended before a call, and Kvant's has ended after it. */
  KVANT_CUDA_MEMORY = 1
};

/* A bound buffer with this many spare bytes is used in place; a shorter one is copied each run. */
#define KVANT_BIND_SLACK 64

/* Uses your memory for an input or output; NULL gives the runner's own back. It must be aligned for
 * its elements, and must stay valid until it is unbound, a resize drops it, or the runner is freed.
 * Spare bytes may be read, and are never written. An output that overlaps another input or output
 * is refused. Between runs, buffers may change places one call at a time; an overlap that is left
 * then fails the run. But the past and the present of a key-value cache of fixed capacity may be
 * one buffer, which each run then updates. */
KVANT_API kvant_status kvant_runner_bind_input(kvant_runner* runner, size_t index,
                                               kvant_memory_kind kind, void* memory, size_t bytes);
KVANT_API kvant_status kvant_runner_bind_output(kvant_runner* runner, size_t index,
                                                kvant_memory_kind kind, void* memory, size_t bytes);

/* Memory where a runner's backend works, for what stays with it from run to run, such as a cache.
 * Only the library makes this struct, so it may grow. */
typedef struct kvant_buffer {
  kvant_memory_kind kind;
  void* data;
  size_t bytes; /* with KVANT_BIND_SLACK */
} kvant_buffer;

/* It starts with a copy of `contents`, which may be NULL, and goes on with zeros. On the host these
 * take no memory until they are touched. It counts against the model's memory limit. */
KVANT_API kvant_status kvant_buffer_create(kvant_runner* runner, size_t bytes,
                                           const kvant_buffer* contents, kvant_buffer** buffer);
KVANT_API void kvant_buffer_free(kvant_buffer* buffer);

/* Leaves the inputs unchanged. Allocates only when sizes that depend on the data change.
 * Outputs stay valid until the next run. */
KVANT_API kvant_status kvant_runner_run(kvant_runner* runner);
/* From any thread, or a signal handler: makes the run in progress, if any, end soon with
 * KVANT_ERROR_CANCELLED. Its outputs then mean nothing, and its state is as before it. Later runs
 * are not affected. */
KVANT_API void kvant_runner_cancel(kvant_runner* runner);
/* Gives recurrent state its first values again. */
KVANT_API kvant_status kvant_runner_reset(kvant_runner* runner);

/* ---- Profiles ---- */

/* Only the library makes these two, so they may grow. */
typedef struct kvant_layer_profile {
  const char* name;
  const char* kernel;
  const char* shapes; /* of its first input and output in the last run, as text */
  double seconds;     /* the median */
  int64_t multiply_accumulates;
} kvant_layer_profile;

typedef struct kvant_profile {
  size_t layer_count;
  const kvant_layer_profile* const* layers; /* in running order, as the backend has fused them */
  size_t arena_bytes;
  /* Integer multiply-accumulates a second that the CPU backend's threads could do; otherwise 0. */
  double peak;
} kvant_profile;

/* Runs up to 1000 times, as kvant_runner_run does, and times each layer. With no runs it only
 * prepares the runner and gives `arena_bytes`. */
KVANT_API kvant_status kvant_runner_profile(kvant_runner* runner, size_t runs,
                                            kvant_profile** profile);
KVANT_API void kvant_profile_free(kvant_profile* profile);

/* ---- Camera frames ---- */

/* Names give the order of bytes in memory. A fourth byte is not read. */
typedef int32_t kvant_pixel_format;
enum {
  KVANT_RGB = 0,
  KVANT_BGR = 1,
  KVANT_RGBA = 2,
  KVANT_BGRA = 3,
  KVANT_GREY = 4,
  KVANT_YUYV = 5,
  KVANT_UYVY = 6,
  KVANT_NV12 = 7, /* planes: Y, then U and V interleaved */
  KVANT_I420 = 8, /* planes: Y, U, V */
  KVANT_NV21 = 9  /* planes: Y, then V and U interleaved */
};

/* For the YUV formats. Limited range is 16 to 235, as most cameras and video have; JPEG is full. */
typedef int32_t kvant_color_space;
enum {
  KVANT_BT601_LIMITED = 0,
  KVANT_BT601_FULL = 1,
  KVANT_BT709_LIMITED = 2,
  KVANT_BT709_FULL = 3
};

typedef struct kvant_plane {
  const void* data;
  size_t bytes;  /* how many may be read */
  size_t stride; /* from one row to the next; 0 if rows are not padded */
} kvant_plane;

typedef struct kvant_frame {
  size_t struct_size;
  kvant_pixel_format format;
  kvant_color_space color_space;
  int32_t width;
  int32_t height;
  /* If only the first is given, the others follow it in the same buffer, as in V4L2. */
  kvant_plane planes[3];
} kvant_frame;

typedef int32_t kvant_fit;
enum {
  KVANT_STRETCH = 0,  /* all of the frame on all of the input */
  KVANT_CROP = 1,     /* keeps proportions, and cuts off two sides evenly */
  KVANT_LETTERBOX = 2 /* keeps proportions, and pads two sides evenly */
};

typedef int32_t kvant_layout;
enum { KVANT_LAYOUT_FROM_SHAPE = 0, KVANT_CHANNELS_LAST = 1, KVANT_CHANNELS_FIRST = 2 };

typedef struct kvant_rect {
  int32_t x;
  int32_t y;
  int32_t width;
  int32_t height;
} kvant_rect;

typedef struct kvant_frame_options {
  size_t struct_size;
  kvant_fit fit;
  kvant_layout layout;
  kvant_rect region; /* the part of the frame to use; by default, all */
  /* The model sees (pixel - mean) / deviation, for pixels from 0 to 255, by its own channels. With
   * all six at zero, an 8-bit input gets the pixels as its codes (less 128 for int8), and any other
   * gets pixel / 255. */
  float mean[3];
  float deviation[3];
  float padding;       /* the pixel value of a letterbox's bars */
  int32_t bgr;         /* not 0: the model's channels are blue, green, red */
  int64_t batch_index; /* which item of a batch to fill */
} kvant_frame_options;

/* frame_x = model_x * scale_x + offset_x, in pixels from the top left corner; y likewise. */
typedef struct kvant_frame_mapping {
  float scale_x;
  float scale_y;
  float offset_x;
  float offset_y;
} kvant_frame_mapping;

/* Converts, resizes (bilinear), normalizes and quantizes in one pass, with no allocation. The
 * tensor has 1 or 3 channels, first or last. `mapping` may be NULL. */
KVANT_API kvant_status kvant_tensor_write_frame(kvant_tensor* tensor, const kvant_frame* frame,
                                                const kvant_frame_options* options,
                                                kvant_frame_mapping* mapping);

/* The same for a runner's input, where the frame or the input may be in a GPU's memory. A frame
 * that is there is converted there, to the same bytes. */
KVANT_API kvant_status kvant_runner_write_frame(kvant_runner* runner, size_t index,
                                                kvant_memory_kind kind, const kvant_frame* frame,
                                                const kvant_frame_options* options,
                                                kvant_frame_mapping* mapping);

/* ---- Recognizing what frames show ---- */

/* A classifier or a detector, with its runner. It belongs to one thread at a time. */
typedef struct kvant_recognizer kvant_recognizer;

/* What is left at zero is chosen from the model. */
typedef struct kvant_recognizer_options {
  size_t struct_size;
  /* "classes", "yolo_anchors", "yolov5", "yolov8", "yolo_end_to_end", "ssd", or "raw" for none. */
  const char* decoder;
  const char* labels;  /* a file of class names */
  const char* anchors; /* widths and heights, those of the finest head first: a list, or a file */
  float threshold;     /* the lowest score; by default 0.4 for boxes, and none for classes */
  float
      overlap; /* the intersection over union above which a box repeats another; by default 0.45 */
  size_t most; /* findings for each frame; by default 300 boxes, or 5 classes */
} kvant_recognizer_options;

/* Only the library makes this struct, so it may grow. */
typedef struct kvant_finding {
  size_t class_index;
  const char* label;
  float score;
  /* In the frame's pixels. A classifier's box is all that it was shown. */
  float left;
  float top;
  float right;
  float bottom;
} kvant_finding;

KVANT_API kvant_status kvant_recognizer_create(const kvant_model* model,
                                               const kvant_recognizer_options* options,
                                               const kvant_settings* settings,
                                               kvant_recognizer** recognizer);
KVANT_API void kvant_recognizer_free(kvant_recognizer* recognizer);
/* The decoder that it has, by the names above. */
KVANT_API const char* kvant_recognizer_decoder(const kvant_recognizer* recognizer);
/* How such models are trained to get their frames. */
KVANT_API const kvant_frame_options* kvant_recognizer_frame_options(
    const kvant_recognizer* recognizer);
/* Lent, for its outputs and to cancel a run. Do not resize it. */
KVANT_API kvant_runner* kvant_recognizer_runner(kvant_recognizer* recognizer);
/* Runs the model on a frame. With NULL for `options`, those above are used. */
KVANT_API kvant_status kvant_recognize(kvant_recognizer* recognizer, const kvant_frame* frame,
                                       const kvant_frame_options* options);
/* Of the last frame, the best first; NULL past the end. It lasts until the next frame, and its
 * label as long as the recognizer. */
KVANT_API const kvant_finding* kvant_recognizer_finding(const kvant_recognizer* recognizer,
                                                        size_t index);

/* ---- Tensor functions ---- */

/* Each runs on the backend that `settings` chooses, and makes new tensors for you to free. Operands
 * are floats or codes. A result's scales must be positive and finite, and its zero points within
 * its type. Tensors of scales hold floats, and tensors of zero points integers. */

/* code = clamp(round_half_even(x / scale) + zero_point), with the parameters as numbers, */
KVANT_API kvant_status kvant_quantize_per_tensor(const kvant_tensor* x, float scale,
                                                 int32_t zero_point, kvant_dtype dtype,
                                                 const kvant_settings* settings,
                                                 kvant_tensor** result);
/* as tensors of one element, */
KVANT_API kvant_status kvant_quantize_per_tensor_by_tensors(
    const kvant_tensor* x, const kvant_tensor* scale, const kvant_tensor* zero_point,
    kvant_dtype dtype, const kvant_settings* settings, kvant_tensor** result);
/* or with one element for each of `count` tensors. `results` has room for `count`. */
KVANT_API kvant_status kvant_quantize_per_tensor_list(const kvant_tensor* const* tensors,
                                                      size_t count, const kvant_tensor* scales,
                                                      const kvant_tensor* zero_points,
                                                      kvant_dtype dtype,
                                                      const kvant_settings* settings,
                                                      kvant_tensor** results);
/* A negative axis counts from the end. Parameters are laid out as in kvant_quantization. */
KVANT_API kvant_status kvant_quantize_per_channel(const kvant_tensor* x, const kvant_tensor* scales,
                                                  const kvant_tensor* zero_points, int32_t axis,
                                                  kvant_dtype dtype, const kvant_settings* settings,
                                                  kvant_tensor** result);
KVANT_API kvant_status kvant_quantize_per_block(const kvant_tensor* x, const kvant_tensor* scales,
                                                const kvant_tensor* zero_points, int32_t axis,
                                                int64_t block_size, kvant_dtype dtype,
                                                const kvant_settings* settings,
                                                kvant_tensor** result);
KVANT_API kvant_status kvant_dequantize(const kvant_tensor* x, const kvant_settings* settings,
                                        kvant_tensor** result);

/* These give a result of `dtype` with `quantization`, which is NULL for floats. */
KVANT_API kvant_status kvant_requantize(const kvant_tensor* x, kvant_dtype dtype,
                                        const kvant_quantization* quantization,
                                        const kvant_settings* settings, kvant_tensor** result);
KVANT_API kvant_status kvant_leaky_relu(const kvant_tensor* x, float alpha, kvant_dtype dtype,
                                        const kvant_quantization* quantization,
                                        const kvant_settings* settings, kvant_tensor** result);
/* With NumPy's rules for batches and vectors. */
KVANT_API kvant_status kvant_matmul(const kvant_tensor* left, const kvant_tensor* right,
                                    kvant_dtype dtype, const kvant_quantization* quantization,
                                    const kvant_settings* settings, kvant_tensor** result);

/* Parameters whose codes cover `min` to `max` and hold zero exactly. If `symmetric` is not 0, zero
 * is the middle code. */
KVANT_API kvant_status kvant_choose_quantization(float min, float max, kvant_dtype dtype,
                                                 int32_t symmetric, float* scale,
                                                 int32_t* zero_point);

typedef int32_t kvant_fake_form;
enum {
  KVANT_FULL_RANGE = 0,     /* codes from 0 to 2^bits - 1 */
  KVANT_NARROW_RANGE = 1,   /* codes from 1 */
  KVANT_SYMMETRIC_RANGE = 2 /* narrow, from -max to max; `min` is not read */
};

typedef struct kvant_fake_ranges {
  size_t struct_size;
  size_t count; /* 1, or the size of `axis` */
  const float* min;
  const float* max;
  int32_t axis; /* a negative one counts from the end */
  int32_t bits; /* 2 to 16; by default 8 */
  kvant_fake_form form;
} kvant_fake_ranges;

/* Floats rounded to what codes could hold, as TensorFlow defines it. */
KVANT_API kvant_status kvant_fake_quantize(const kvant_tensor* x, const kvant_fake_ranges* ranges,
                                           const kvant_settings* settings, kvant_tensor** result);
/* From the gradient `dy` of that result. `dmin` and `dmax` have `count` elements. */
KVANT_API kvant_status kvant_fake_quantize_gradients(const kvant_tensor* x, const kvant_tensor* dy,
                                                     const kvant_fake_ranges* ranges,
                                                     const kvant_settings* settings,
                                                     kvant_tensor** dx, kvant_tensor** dmin,
                                                     kvant_tensor** dmax);

/* ---- NNTrainer's tensors ---- */

/* A file of one tensor, which says neither its type nor its N:C:H:W shape. */
KVANT_API kvant_status kvant_nntrainer_tensor_load(const char* path, kvant_dtype dtype,
                                                   kvant_shape shape, kvant_tensor** tensor);
KVANT_API kvant_status kvant_nntrainer_tensor_save(const char* path, const kvant_tensor* tensor);

/* ---- Quantizing a model ---- */

typedef int32_t kvant_model_scheme;
enum {
  /* The default: int8 if that keeps the answers, and otherwise more precision. */
  KVANT_SCHEME_INT8 = 0,
  KVANT_SCHEME_INT16X8 = 1,
  KVANT_SCHEME_DYNAMIC = 2, /* needs no samples */
  KVANT_SCHEME_INT4 = 3,    /* needs no samples */
  KVANT_SCHEME_ONLY_INT8 = 4
};

typedef int32_t kvant_range_method;
enum { KVANT_MIN_MAX = 0, KVANT_PERCENTILE = 1, KVANT_LEAST_SQUARED_ERROR = 2 };

/* What kvant_model_quantize chose and measured. You set `struct_size`. */
typedef struct kvant_quantize_report {
  size_t struct_size;
  size_t measured_samples;  /* 0: there were none, and the two figures are NaN */
  size_t float_layer_count; /* layers with weights that it left in float by its own choice */
  /* Against the float model, at the output that is furthest from it. */
  float snr_db;
  float cosine;
  kvant_model_scheme scheme;
} kvant_quantize_report;

typedef struct kvant_quantize_options {
  size_t struct_size;
  kvant_model_scheme scheme;
  kvant_range_method ranges;
  float percentile;             /* by default 99.99 */
  kvant_switch bias_correction; /* on by default */
  int32_t quantize_inputs;      /* not 0: the model takes codes */
  int32_t quantize_outputs;     /* not 0: the model gives codes */
  /* Names of layers that stay in float; `*` stands for any text. */
  const char* const* keep_float;
  size_t keep_float_count;

  /* The calibration samples: either a tensor for each input, stacked along its first axis, */
  const kvant_tensor* const* arrays;
  size_t array_count;
  /* or a function that is called for each of `sample_count` samples, perhaps several times. It
   * points each of `inputs` at a tensor, which stays yours and must last until the next call. Any
   * other status than KVANT_OK stops the work. */
  kvant_status (*read_sample)(void* context, size_t index, const kvant_tensor** inputs);
  size_t sample_count;
  void* context;

  /* The least signal-to-noise ratio of each output against float, on the samples. By default it
   * aims for 20 dB where it chooses, and fails under 10. A negative bound accepts any result. */
  float min_snr_db;
  kvant_quantize_report* report; /* may be NULL */
} kvant_quantize_options;

/* Makes a quantized copy of a float model, the same on every machine. The work and the copy count
 * against the model's memory limit. The copy has all entries, in the same order. Without samples
 * all are quantized; with samples, only the one that `model` stands for. */
KVANT_API kvant_status kvant_model_quantize(const kvant_model* model,
                                            const kvant_quantize_options* options,
                                            const kvant_settings* settings,
                                            kvant_model** quantized);

/* ---- Comparing two models ---- */

/* As in kvant_quantize_options. They are floats, or have the reference's input types. */
typedef struct kvant_samples {
  size_t struct_size;
  kvant_status (*read_sample)(void* context, size_t index, const kvant_tensor** inputs);
  size_t sample_count;
  void* context;
} kvant_samples;

/* Only the library makes these two, so they may grow. */
typedef struct kvant_difference {
  const char* name;
  const char* kind; /* of the other model's layer, or "output" */
  kvant_dtype dtype;
  float snr_db;        /* infinite where the two agree */
  float clipped_share; /* of the reference's values, those beyond the other's codes */
  int32_t loses_most;  /* not 0: one of the three layers that cost the outputs most */
} kvant_difference;

typedef struct kvant_comparison {
  size_t layer_count;
  const kvant_difference* const* layers; /* those that both models have, in running order */
  size_t output_count;
  const kvant_difference* const* outputs;
} kvant_comparison;

KVANT_API kvant_status kvant_model_compare(const kvant_model* reference, const kvant_model* other,
                                           const kvant_samples* samples,
                                           const kvant_settings* settings,
                                           kvant_comparison** comparison);
KVANT_API void kvant_comparison_free(kvant_comparison* comparison);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
