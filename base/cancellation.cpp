#include "base/cancellation.h"

#include <utility>

namespace kvant::core {
namespace {

thread_local const CancelFlag* innermost_flag = &never_cancelled;

}  // namespace

CancelScope::CancelScope(const CancelFlag& flag) : outer_(std::exchange(innermost_flag, &flag)) {}

CancelScope::~CancelScope() { innermost_flag = outer_; }

const CancelFlag& CancelScope::current() { return *innermost_flag; }

}  // namespace kvant::core
