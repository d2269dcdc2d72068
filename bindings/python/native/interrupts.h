#pragma once

#include <kvant/kvant.h>

namespace kvant::python {

// `main_thread` is the one on which Python handles signals.
void prepare_for_interrupts(unsigned long main_thread);

// While it lives on the main thread, Ctrl-C cancels the runner. Python's own handler only takes a
// note, which nothing reads until a run has ended, so ours is put in front of it. Make it with the
// GIL.
class InterruptWatch {
 public:
  explicit InterruptWatch(kvant_runner* runner);
  ~InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  bool was_interrupted() const;

 private:
  bool is_watching_;
};

}  // namespace kvant::python
