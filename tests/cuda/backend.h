#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "tokendraw/device.h"

// The same tests make two programs: one on the emulator and one on a GPU.
namespace tokendraw::test {

extern const Backend kBackend;
// Scales the number of cases.
extern const double kEffort;

void* device_allocate(std::size_t bytes);
void device_free(void* memory);
// In either direction. It waits for the device.
void device_copy(void* to, const void* from, std::size_t bytes);

// Captures what `calls` queues on the stream that it is given, and replays that once.
void as_a_graph(const std::function<void(Stream)>& calls);

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t size)
      : data_(static_cast<T*>(device_allocate(size * sizeof(T)))), size_(size) {}
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) { write(values); }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { device_free(data_); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  void write(std::span<const T> values) { device_copy(data_, values.data(), values.size_bytes()); }

  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(size_);
    device_copy(values.data(), data_, size_ * sizeof(T));
    return values;
  }

 private:
  T* data_;
  std::size_t size_;
};

}  // namespace tokendraw::test
