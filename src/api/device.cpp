

#include "api/checks.h"
#include "api/device_impl.h"

namespace tokendraw {
namespace {

constexpr i32 kMostSlots = 1 << 20;
constexpr i32 kMostRows = 1 << 24;

DeviceOptions checked(const DeviceOptions& options) {
  if (options.backend != Backend::cuda && options.backend != Backend::cuda_emulated) {
    throw Error("backend: a DeviceSampler runs on cuda or cuda-emulated");
  }
  within("blocks_per_row", options.blocks_per_row, 0, cuda::kMostParts);
  return options;
}

i32 occupied(const cuda::Device& device, i32 slot) {
  if (device.is_empty(within("slot", slot, 0, device.n_slots() - 1))) {
    throw Error("slot: " + std::to_string(slot) + " holds no sequence");
  }
  return slot;
}

}  // namespace

void DeviceSampler::Impl::check(const DeviceStep& step) const {
  within("n_rows", step.n_rows, 0, kMostRows);
  check_logits(step.logits, step.n_rows > 0, step.type);
  check_options(step, step.top != nullptr);
  check_stride("row_stride", step.row_stride, n_vocab);
  check_stride("mask_stride", step.mask_stride, ceil_div(n_vocab, 32));
  check_stride("processed_stride", step.processed_stride, n_vocab);
  within("top_size", step.top_size, 0, kMaxVocabulary);
  within("kept_size", step.kept_size, 0, kMaxVocabulary);
  require_aligned("top", step.top, alignof(Candidate));
  require_aligned("kept", step.kept, alignof(Candidate));
  require_aligned("scratch", step.scratch, 16);
  require_size("scratch", step.scratch != nullptr ? step.scratch_bytes : 0,
               cuda::Device::scratch_bytes(n_vocab, step.n_rows), "bytes");
}

DeviceSampler::DeviceSampler(std::int32_t n_vocab, std::int32_t n_slots,
                             const DeviceOptions& options)
    : impl_(new Impl{within("n_vocab", n_vocab, 1, kMaxVocabulary),
                     cuda::Device(within("n_slots", n_slots, 1, kMostSlots), checked(options))}) {}

DeviceSampler::DeviceSampler(DeviceSampler&& other) noexcept = default;
DeviceSampler& DeviceSampler::operator=(DeviceSampler&& other) noexcept = default;
DeviceSampler::~DeviceSampler() = default;

void DeviceSampler::join(std::int32_t slot, const Sequence& sequence, Stream stream) {
  if (sequence.request().n_vocab() != n_vocab()) {
    throw Error("join: the request has " + std::to_string(sequence.request().n_vocab()) +
                " tokens and the sampler " + std::to_string(n_vocab()));
  }
  within("capacity", sequence.capacity(), 1, kMaxHistory);
  impl_->device.join(within("slot", slot, 0, n_slots() - 1), sequence, stream);
}

void DeviceSampler::leave(std::int32_t slot, Stream stream) {
  impl_->device.leave(within("slot", slot, 0, n_slots() - 1), stream);
}

Sequence DeviceSampler::read(std::int32_t slot, Stream stream) {
  return impl_->device.read(occupied(impl_->device, slot), stream);
}

void DeviceSampler::step(const DeviceStep& step) {
  impl_->check(step);
  impl_->device.step(step, n_vocab());
}

std::size_t DeviceSampler::scratch_bytes(std::int32_t n_rows) const {
  return cuda::Device::scratch_bytes(n_vocab(), within("n_rows", n_rows, 0, kMostRows));
}

void DeviceSampler::roll_back(std::int32_t slot, std::int32_t count, Stream stream) {
  impl_->device.amend({.first_slot = occupied(impl_->device, slot),
                       .roll_back = within("roll_back", count, 0, kMaxHistory)},
                      1, stream);
}

void DeviceSampler::accept(const Token* tokens, const std::int32_t* slots, std::int32_t n_rows,
                           Stream stream) {
  if (tokens == nullptr && n_rows > 0) throw Error("accept: the tokens are null");
  impl_->device.amend({.row_slots = slots, .tokens = tokens},
                      within("n_rows", n_rows, 0, kMostRows), stream);
}

std::int32_t DeviceSampler::n_vocab() const { return impl_->n_vocab; }
std::int32_t DeviceSampler::n_slots() const { return impl_->device.n_slots(); }

}  // namespace tokendraw
