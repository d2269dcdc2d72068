#pragma once

#include "base/bytes.h"

namespace kvant::core {

struct FramePlan;

// An accelerator's own memory, which the host cannot read. Each call returns when its work is done.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  // Zeros, with `read_slack` more.
  virtual Bytes allocate_buffer(std::int64_t bytes) const = 0;
  // Fails unless the device can still be used, and has these bytes.
  virtual void check_buffer(const void* start, std::size_t bytes) const = 0;
  // Either may be the host's.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;
  // Writes the plan's picture, which starts so many bytes into `tensor`. All are the device's.
  virtual void resample(const FramePlan& plan, void* tensor, std::size_t offset) const = 0;
};

// What the start of a buffer on the device must be a multiple of.
inline constexpr std::size_t device_alignment = 16;

}  // namespace kvant::core
