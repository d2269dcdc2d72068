#pragma once

#include <cstddef>
#include <vector>

namespace kvant::core::stand_in {

// A stack of its own for a function that never returns. Switching makes no system call, which
// `swapcontext` does, and a model switches millions of times.
class Fiber {
 public:
  explicit Fiber(void (*body)()) : body_(body) {}

  // Runs it until it calls `suspend`.
  void resume();
  static void suspend();

 private:
  struct Context {
    void* registers[5] = {};
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
  };

  static void start();
  static void switch_to(Context& from, Context& to, const void* fresh = nullptr);

  static Context scheduler;
  static Fiber* current;

  void (*body_)();
  std::vector<std::byte> stack_;
  Context context_;
};

}  // namespace kvant::core::stand_in
