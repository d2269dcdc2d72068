/* Prints the five likeliest classes of a picture.
 *
 *   classify MODEL PICTURE [LABELS]
 */
#include <kvant/kvant.h>
#include <stdio.h>
#include <stdlib.h>

#include "../picture/picture.h"

static void check(kvant_status status) {
  if (status == KVANT_OK) return;
  fprintf(stderr, "classify: %s\n", kvant_last_error());
  exit(1);
}

/* Resizes and quantizes the picture for the model. A camera's frame goes the same way. */
static void fill_input(kvant_tensor* input, const char* path) {
  struct picture picture;
  const char* fault = picture_load(path, &picture);
  if (fault != NULL) {
    fprintf(stderr, "classify: %s: %s\n", path, fault);
    exit(1);
  }
  const kvant_frame frame = {.struct_size = sizeof frame,
                             .format = KVANT_RGB,
                             .width = picture.width,
                             .height = picture.height,
                             .planes = {{.data = picture.pixels, .bytes = picture.bytes}}};
  check(kvant_tensor_write_frame(input, &frame, NULL, NULL));
  free(picture.pixels);
}

static void print_best(const kvant_tensor* output, const kvant_labels* labels) {
  const size_t count = kvant_tensor_count(output);
  float* scores = malloc(count * sizeof *scores);
  check(kvant_tensor_read_floats(output, scores, count));
  for (size_t place = 0; place < 5 && place < count; ++place) {
    size_t best = 0;
    for (size_t i = 1; i < count; ++i) {
      if (scores[i] > scores[best]) best = i;
    }
    printf("%.3f  %s\n", scores[best], kvant_labels_name(labels, best));
    scores[best] = -1e30F;
  }
  free(scores);
}

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    fprintf(stderr, "Usage: classify MODEL PICTURE [LABELS]\n");
    return 2;
  }
  kvant_model* model = NULL;
  kvant_runner* runner = NULL;
  kvant_tensor* input = NULL;
  kvant_tensor* output = NULL;
  kvant_labels* labels = NULL;
  check(kvant_model_load(argv[1], NULL, &model));
  check(kvant_runner_create(model, NULL, &runner));
  check(kvant_runner_input(runner, 0, &input));
  check(kvant_runner_output(runner, 0, &output));

  fill_input(input, argv[2]);
  check(kvant_runner_run(runner));

  /* With no label file, the names come from the model. */
  check(kvant_labels_load(model, argc == 4 ? argv[3] : NULL, kvant_tensor_count(output), &labels));
  print_best(output, labels);

  kvant_labels_free(labels);
  kvant_runner_free(runner);
  kvant_model_free(model);
  return 0;
}
