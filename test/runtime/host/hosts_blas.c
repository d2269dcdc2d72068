/* Stands for a threaded OpenBLAS that the host uses, under the same soname. It counts its calls. */

static int calls;

int hosts_blas_calls(void) { return calls; }

int openblas_get_parallel(void) { return ++calls; }
int openblas_get_num_threads(void) { return ++calls; }
void openblas_set_num_threads(void) { ++calls; }
void cblas_sgemm(void) { ++calls; }
/* OpenBLAS calls these itself, as it loads and in a product. */
void openblas_read_env(void) { ++calls; }
void blas_memory_free(void) { ++calls; }
