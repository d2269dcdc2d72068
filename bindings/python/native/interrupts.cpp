#include "bindings/python/native/interrupts.h"

#include <Python.h>
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <csignal>

namespace kvant::python {
namespace {

pthread_t signal_thread;
std::atomic<void (*)(int)> pythons_handler;
std::atomic<kvant_runner*> watched_runner;
std::atomic<bool> has_interrupt;
std::atomic<int> running_handlers;

void on_interrupt(int number) {
  pythons_handler.load()(number);
  ++running_handlers;
  has_interrupt = true;
  kvant_runner_cancel(watched_runner);
  --running_handlers;
}

// Another library's handler may already call ours, so only Python's is wrapped.
bool belongs_to_python(void (*handler)(int)) {
  Dl_info own{};
  Dl_info python{};
  return handler != SIG_DFL && handler != SIG_IGN &&
         dladdr(reinterpret_cast<void*>(handler), &own) != 0 &&
         dladdr(reinterpret_cast<void*>(PyErr_CheckSignals), &python) != 0 &&
         own.dli_fbase == python.dli_fbase;
}

// Before each run, since `signal.signal` removes our handler.
void wrap_pythons_handler() {
  struct sigaction action{};
  if (sigaction(SIGINT, nullptr, &action) != 0 || action.sa_handler == on_interrupt) return;
  if ((action.sa_flags & SA_SIGINFO) != 0 || !belongs_to_python(action.sa_handler)) return;
  pythons_handler = action.sa_handler;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void prepare_for_interrupts(unsigned long main_thread) {
  signal_thread = main_thread;
  pthread_atfork(nullptr, nullptr, [] {
    signal_thread = pthread_self();
    watched_runner = nullptr;
    running_handlers = 0;
  });
}

InterruptWatch::InterruptWatch(kvant_runner* runner)
    : is_watching_(pthread_self() == signal_thread) {
  if (!is_watching_) return;
  has_interrupt.store(false, std::memory_order_relaxed);
  watched_runner.store(runner, std::memory_order_release);
  wrap_pythons_handler();
}

InterruptWatch::~InterruptWatch() {
  if (!is_watching_) return;
  watched_runner = nullptr;
  while (running_handlers > 0) sched_yield();  // one on another thread may still hold the runner
}

bool InterruptWatch::was_interrupted() const { return is_watching_ && has_interrupt; }

}  // namespace kvant::python
