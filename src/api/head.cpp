#include <unistd.h>

#include <cstdio>

#include "api/checks.h"
#include "backend/cpu/head/build.h"
#include "backend/head_impl.h"
#include "request/compiled.h"

namespace tokendraw {
namespace {

// Fills in `row_bytes`.
OutputLayer checked(OutputLayer layer) {
  within("n_vocab", layer.n_vocab, 1, kMaxVocabulary);
  within("width", layer.width, 1, kMaxWidth);
  if (layer.weights == nullptr) throw Error("weights: the data is null");
  if (layer.type > DType::bf16) throw Error("weights: unknown element type");
  if (layer.backend > Backend::cuda_emulated) throw Error("backend: unknown back end");
  if (!(layer.scale > 0 && layer.scale < kInfinity))
    throw Error("scale: it must be above 0, and finite");
  if (!(layer.soft_cap >= 0 && layer.soft_cap < 0x1p100F))
    throw Error("soft_cap: it must be 0 or more, and finite");
  require_aligned("bias", layer.bias, sizeof(float));
  if (layer.decode != nullptr) {
    if (layer.backend != Backend::cpu) throw Error("decode: only the CPU reads quantised weights");
    within("row_bytes", layer.row_bytes, 1, i64{1} << 36);
    return layer;
  }
  const auto size = static_cast<i32>(size_of(layer.type));
  check_stride("row_bytes", layer.row_bytes, layer.width * size);
  if (layer.row_bytes == 0) layer.row_bytes = layer.width * size;
  if (layer.row_bytes % size != 0) throw Error("row_bytes: it is no whole number of elements");
  require_aligned("weights", layer.weights, size);
  return layer;
}

void check(const HeadOptions& options) {
  if (!(options.risk >= 0 && options.risk < 1))
    throw Error("risk: it must be at least 0, and below 1");
  if (options.draft && options.risk > 0)
    throw Error("risk: a drafter's head has no bounds to risk");
  checked_threads(options.threads);
}

i64 count_of(const char* name, std::size_t size, i32 width) {
  if (size % width == 0) return static_cast<i64>(size / width);
  throw Error(std::string(name) + ": its " + std::to_string(size) +
              " elements are no whole number of hidden states of " + std::to_string(width));
}

// Calls work(the hidden states, the index of the first) for a few of them at a time.
template <class Work>
void in_chunks(const Head& head, const Logits& hidden, i64 count, Work work) {
  const BatchStep all{
      .logits = hidden.data, .type = hidden.type, .row_stride = head.layer().width, .head = &head};
  std::array<Logits, Head::kRowsAtOnce> chunk;
  for (i64 first = 0; first < count; first += Head::kRowsAtOnce) {
    const auto size = lesser<i64>(count - first, Head::kRowsAtOnce);
    for (i64 i = 0; i < size; ++i) chunk[i] = row_of(all, first + i, 0);
    work(std::span(chunk).first(size), first);
  }
}

i64 checked_count(const Head& head, const Logits& hidden) {
  check_logits(hidden.data, hidden.size > 0, hidden.type);
  if (hidden.ids != nullptr || hidden.stride != 1) throw Error("hidden: the states must be dense");
  return count_of("hidden", hidden.size, head.layer().width);
}

cpu::HostHead& host_of(const Head& head) {
  if (head.impl().host) return *head.impl().host;
  throw Error("backend: this call needs a head on the CPU");
}

}  // namespace

Head::Head(const OutputLayer& given, HeadOptions options)
    : layer_(checked(given)), impl_(std::make_unique<Impl>()) {
  check(options);
  const OutputLayer& layer = layer_;
  Matrix weights{static_cast<const std::byte*>(layer.weights),
                 layer.row_bytes,
                 layer.n_vocab,
                 layer.width,
                 layer.type,
                 layer.decode};
  Finish finish{layer.bias, layer.scale, layer.soft_cap};
  cuda::DeviceHead::HostCopy copy;
  if (layer.backend != Backend::cpu) {
    impl_->device =
        std::make_unique<cuda::DeviceHead>(layer.backend, weights, finish, options.draft);
    if (!options.calibration && options.cache.empty()) return;
    copy = impl_->device->download();
    weights = copy.weights;
    finish = copy.finish;
  }

  std::optional<cpu::ScreenFile> file;
  if (!options.cache.empty()) file.emplace(weights, finish.bias, options);
  cpu::StoredScreen screen = file ? file->load() : cpu::StoredScreen();
  impl_->from_cache = static_cast<bool>(screen);
  if (!screen && options.calibration) {
    const std::vector<float> states = options.calibration();
    if (count_of("calibration", states.size(), layer.width) == 0)
      throw Error("calibration: it has no hidden states");
    screen = cpu::build_screen(weights, finish, options, states);
    if (screen && file) file->save(screen);
  }
  if (impl_->device) {
    impl_->device->upload(screen);
    return;
  }
  impl_->host.emplace(weights, finish, std::move(options), std::move(screen), std::move(file));
}

Head::Head(Head&& other) noexcept = default;
Head& Head::operator=(Head&& other) noexcept = default;
Head::~Head() = default;

void Head::expect(const Logits& hidden) const {
  const i64 count = within<i64>("hidden states", checked_count(*this, hidden), 0, kRowsAtOnce);
  in_chunks(*this, hidden, count,
            [&](auto states, i64 /*first*/) { host_of(*this).expect(states); });
}

void Head::logits(const Logits& hidden, std::span<float> out, Stream stream) const {
  const i64 count = checked_count(*this, hidden);
  require_size("out", out.size(), count * layer().n_vocab, "elements");
  if (impl_->device) return impl_->device->write_logits(hidden, count, out.data(), stream);
  in_chunks(*this, hidden, count, [&](auto states, i64 first) {
    impl_->host->write_logits(states, &out[first * layer().n_vocab]);
  });
}

void Head::bounds(const Logits& hidden, std::span<float> out) const {
  const i64 count = checked_count(*this, hidden);
  require_size("out", out.size(), count * layer().n_vocab, "elements");
  in_chunks(*this, hidden, count, [&](auto states, i64 first) {
    for (const Logits& state : states)
      host_of(*this).write_bounds(state, &out[first++ * layer().n_vocab]);
  });
}

void Head::set_threads(std::int32_t threads) {
  if (impl_->host) impl_->host->set_threads(checked_threads(threads));
}

std::size_t Head::scratch_bytes(std::int32_t n_rows) const {
  return impl_->device ? impl_->device->scratch_bytes(within("n_rows", n_rows, 0, INT32_MAX)) : 0;
}

Head::Info Head::info() const {
  Info info{.from_cache = impl_->from_cache, .host_bytes = sizeof(Impl)};
  impl_->device ? impl_->device->describe(info) : impl_->host->describe(info);
  return info;
}

i32 check_head(const Head* head, Backend backend, i32 n_vocab) {
  if (head == nullptr) return n_vocab;
  if (head->layer().backend != backend)
    throw Error("head: its weights are on another back end than the call");
  require_size("head", head->layer().n_vocab, n_vocab, "tokens");
  if (head->impl().host) head->impl().host->build_when_ready();
  return head->layer().width;
}

bool can_screen(const Request& request) {
  Task task{.logprobs = request.settings().n_probs ? LogProbs::requested : LogProbs::none};
  task.resolve(request.impl().program);
  return plan_screen(request.impl().program, task).need != ScreenPlan::Need::whole_row;
}

std::string screen_cache() {
  const auto variable = [](const char* name, const std::string& otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : otherwise;
  };
  const std::string caches = variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache");
  return variable("TOKENDRAW_CACHE", caches + "/tokendraw") + "/screens";
}

void print_progress(double done) {
  // A log gets two lines, and a terminal one that changes.
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  if (!is_terminal && done > 0 && done < 1) return;
  std::fprintf(stderr, "%stokendraw: building the output layer's screen: %.0f%%%s",
               is_terminal ? "\r" : "", 100 * done, is_terminal && done < 1 ? "" : "\n");
}

}  // namespace tokendraw
