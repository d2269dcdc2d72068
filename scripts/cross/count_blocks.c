// A QEMU plugin for programs of one thread. At exit it writes a line to standard error for each
// block of code: "block", its offset in the program, its instructions and how often it ran.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Debian ships no header for these.
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, void*));
void qemu_plugin_register_vcpu_tb_exec_cb(void* code, void (*call)(unsigned, void*), int flags,
                                          void* data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*call)(uint64_t, void*), void* data);
uint64_t qemu_plugin_tb_vaddr(const void* code);
size_t qemu_plugin_tb_n_insns(const void* code);
uint64_t qemu_plugin_start_code(void);

int qemu_plugin_version = INTERFACE_VERSION;

struct Block {
  uint64_t offset;
  size_t instructions;
  uint64_t runs;
  struct Block* next;
};

static struct Block* blocks;

static void count_run(unsigned processor, void* block) {
  (void)processor;
  ++((struct Block*)block)->runs;
}

static void add_block(uint64_t id, void* code) {
  (void)id;
  struct Block* block = malloc(sizeof *block);
  if (block == NULL) abort();
  *block = (struct Block){qemu_plugin_tb_vaddr(code) - qemu_plugin_start_code(),
                          qemu_plugin_tb_n_insns(code), 0, blocks};
  blocks = block;
  qemu_plugin_register_vcpu_tb_exec_cb(code, count_run, 0, block);
}

static void write_blocks(uint64_t id, void* data) {
  (void)id;
  (void)data;
  for (const struct Block* block = blocks; block != NULL; block = block->next)
    fprintf(stderr, "block %" PRIu64 " %zu %" PRIu64 "\n", block->offset, block->instructions,
            block->runs);
}

int qemu_plugin_install(uint64_t id, const void* info, int count, char** arguments) {
  (void)info;
  (void)count;
  (void)arguments;
  qemu_plugin_register_vcpu_tb_trans_cb(id, add_block);
  qemu_plugin_register_atexit_cb(id, write_blocks, NULL);
  return 0;
}
