#include "test/backends/cuda/stand_in/fiber.h"

#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace kvant::core::stand_in {
namespace {

// AddressSanitizer must be told of each change of stack.
#ifdef __SANITIZE_ADDRESS__
constexpr auto announce_switch = __sanitizer_start_switch_fiber;
constexpr auto confirm_switch = __sanitizer_finish_switch_fiber;
#else
void announce_switch(void** /*frames*/, const void* /*stack*/, std::size_t /*bytes*/) {}
void confirm_switch(void* /*frames*/, const void** /*old_stack*/, std::size_t* /*old_bytes*/) {}
#endif

// It may not be in the function that saved the registers.
[[gnu::noinline, gnu::no_sanitize_address]] void restore(void** registers) {
  __builtin_longjmp(registers, 1);
}

}  // namespace

Fiber::Context Fiber::scheduler;
Fiber* Fiber::current = nullptr;

[[gnu::noinline, gnu::no_sanitize_address]] void Fiber::switch_to(Context& from, Context& to,
                                                                  const void* fresh) {
  void* frames = nullptr;
  announce_switch(&frames, to.stack, to.stack_bytes);
  if (__builtin_setjmp(from.registers) == 0) {
    if (fresh != nullptr) setcontext(static_cast<const ucontext_t*>(fresh));
    restore(to.registers);
  }
  confirm_switch(frames, &to.stack, &to.stack_bytes);
}

void Fiber::start() {
  confirm_switch(nullptr, &scheduler.stack, &scheduler.stack_bytes);
  current->body_();
}

void Fiber::resume() {
  current = this;
  if (!stack_.empty()) return switch_to(scheduler, context_);
  stack_.resize(std::size_t{64} << 10);
  static ucontext_t fresh;
  getcontext(&fresh);
  context_.stack = fresh.uc_stack.ss_sp = stack_.data();
  context_.stack_bytes = fresh.uc_stack.ss_size = stack_.size();
  makecontext(&fresh, start, 0);
  switch_to(scheduler, context_, &fresh);
}

void Fiber::suspend() { switch_to(current->context_, scheduler); }

}  // namespace kvant::core::stand_in
