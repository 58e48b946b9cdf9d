// docs/head.md derives the error terms that are stored here.
#include "backend/cpu/head/encode.h"

#include <algorithm>
#include <array>

#include "backend/cpu/head/norms.h"
#include "numeric/standard_floats.h"
#include "stages/reductions.h"

namespace tokendraw::cpu {
namespace {

u16 bf16_above(double value) {
  return static_cast<u16>((bits_as<u32>(round_up(value * (1 + Query::kMargin))) + 0xFFFF) >> 16);
}

// One thread's memory, and the largest values that it has met.
struct Desk {
  std::vector<float> rows;  // a group's, centred
  std::vector<float> coordinates;
  std::vector<float> decoded;
  std::vector<float> codes;    // counted from the middle code
  std::vector<float> largest;  // of each coordinate's sizes
  double code_norm = 0;

  Desk(const ScreenShape& shape, const Matrix& weights)
      : rows(i64{kGroupSize} * padded_width(shape.width)),
        coordinates(i64{kGroupSize} * shape.width),
        decoded(decoding_room(weights)),
        codes(shape.n_coded),
        largest(shape.n_coordinates()) {}
};

class Encoder {
 public:
  Encoder(const Material& material, const Transform& transform, const Screen& screen)
      : material_(material),
        screen_(screen),
        backward_(matrix_of(transform.backward.data(), kLeading + screen.n_coded, screen.width)),
        desks_(material.n_workers, Desk(screen, material.weights)),
        leading_(i64{screen.n_vocab} * kLeading),
        products_(screen.n_vocab) {
    std::copy_n(material.centre.begin(), screen.width, screen.centre);
    u16* last = std::copy_n(transform.forward.begin(), i64{backward_.n_rows} * screen.width,
                            screen.transform);
    std::ranges::transform(material.mean_row, last, to_bf16);
  }

  void encode_group(int worker, i32 index) {
    const StandardFloats standard;
    Desk& desk = desks_[worker];
    const Token first = index * kGroupSize;
    const i32 count = lesser(kGroupSize, screen_.n_vocab - first);
    const float* centre = material_.centre.data();
    float* products = products_.data();
    material_.kernel.multiply({material_.weights,
                               {&centre, 1},
                               &products,
                               nullptr,
                               first,
                               first + count,
                               desk.decoded.data()});

    std::array<const float*, kGroupSize> rows{};
    std::array<float*, kGroupSize> coordinates{};
    for (i32 i = 0; i < count; ++i) {
      float* row = &desk.rows[i64{i} * padded_width(screen_.width)];
      material_.weights.read(first + i, row);
      for (i32 k = 0; k < screen_.width; ++k) row[k] -= material_.mean_row[k];
      rows[i] = row;
      coordinates[i] = &desk.coordinates[i64{i} * screen_.width];
    }
    material_.kernel.multiply({backward_, std::span(rows).first(count), coordinates.data(), nullptr,
                               0, backward_.n_rows});
    for (i32 i = 0; i < count; ++i) encode_token(desk, first + i, coordinates[i]);
  }

  void finish() {
    std::vector<float> largest(screen_.n_coordinates());
    double code_norm = 0;
    for (const Desk& desk : desks_) {
      std::ranges::transform(largest, desk.largest, largest.begin(), greater<float>);
      code_norm = greater(code_norm, desk.code_norm);
    }
    largest.back() = 1;
    ScreenConstants& constants = *screen_.constants;
    constants.code_norm = round_up(code_norm * (1 + Query::kMargin));
    for (i32 j = 0; j < kLeading; ++j)
      constants.leading_steps[j] = greater(largest[j] / 127, 0x1p-100F);
    double radii = 0;
    for (Token id = 0; id < screen_.n_vocab; ++id) {
      ScreenGroup& group = screen_.group(group_of(id));
      radii += widen_bf16(group.radii[index_in_group(id)]);
      for (i32 j = 0; j < kLeading; ++j) {
        const double steps = leading_[i64{id} * kLeading + j] / double{constants.leading_steps[j]};
        group.leading[j][index_in_group(id)] = static_cast<std::int8_t>(std::lround(steps));
      }
    }
    constants.mean_radius = static_cast<float>(radii / screen_.n_vocab);
    store_rounding_errors(largest);
  }

 private:
  void encode_token(Desk& desk, Token id, const float* x) {
    ScreenGroup& group = screen_.group(group_of(id));
    float& offset = group.offsets[index_in_group(id)];
    offset = kInfinity;
    if (!material_.is_regular[id]) return;
    const double sum = double{products_[id]} + (material_.bias != nullptr ? material_.bias[id] : 0);
    offset = std::isinf(sum) ? -kInfinity : round_up(sum + std::fabs(sum) * Query::kMargin);
    for (i32 j = 0; j < backward_.n_rows; ++j)
      desk.largest[j] = greater(desk.largest[j], fabsf(x[j]));
    std::copy_n(x, kLeading, &leading_[i64{id} * kLeading]);
    encode_coded(desk, group, index_in_group(id), std::span(x + kLeading, screen_.n_coded));
  }

  void encode_coded(Desk& desk, ScreenGroup& group, i32 index, std::span<const float> x) const {
    const i32 n = screen_.n_coded;
    const float middle = screen_.middle_code();
    const double xx = dot(x, x);
    const auto per_step =
        static_cast<float>(1 / (std::sqrt(xx / n) * kBestStep[screen_.bits] + 0x1p-100));
    for (i32 i = 0; i < n; ++i) {
      const float place = clamped(x[i] * per_step + (middle + 0.5F), 0.0F, 2 * middle);
      desk.codes[i] = static_cast<float>(static_cast<i32>(place)) - middle;
    }
    write_planes(group, index, desk.codes);

    const double cx = dot(desk.codes, x);
    const double cc = dot(desk.codes, desk.codes);
    desk.code_norm = greater(desk.code_norm, std::sqrt(cc));
    // The step with the least error, or the one that leaves no error along x: that part of the
    // error does not depend on the rotation.
    const bool takes_risk = material_.takes_risk(n) && cx > 0;
    group.steps[index] = to_bf16(static_cast<float>(takes_risk ? xx / cx : cx / cc));
    const double step = widen_bf16(group.steps[index]);
    // The last term covers the cancellation.
    const double error = std::sqrt(xx - 2 * step * cx + step * step * cc + xx * 0x1p-36);
    const double along = takes_risk ? std::fabs(step * cx - xx) / std::sqrt(xx) : 0;
    const double radius =
        takes_risk ? error * material_.deviations() / std::sqrt(n - 1) + along : error;
    group.radii[index] = material_.options.draft ? 0 : bf16_above(radius);
  }

  void write_planes(ScreenGroup& group, i32 index, std::span<const float> codes) const {
    auto* out = const_cast<std::uint8_t*>(group.codes()) + ScreenGroup::byte_of(index);
    for (i32 column = 0; column < screen_.n_columns(); ++column) {
      u64 eight = 0;
      for (i32 i = 0; i < lesser(kColumn, screen_.n_coded - column * kColumn); ++i)
        eight |= u64{static_cast<std::uint8_t>(codes[column * kColumn + i] + screen_.middle_code())}
                 << 8 * i;
      for (i32 plane = 0; plane < screen_.bits; ++plane) {
        // The product gathers the lowest bit of each byte into the highest byte.
        const u64 bits = eight >> (screen_.bits - 1 - plane) & 0x0101010101010101;
        out[(plane * screen_.n_columns() + column) * kGroupSize] = bits * 0x0102040810204080 >> 56;
      }
    }
  }

  void store_rounding_errors(std::span<const float> largest) const {
    const i32 width = screen_.width;
    const auto norm = [=](const float* values) { return norm_of(std::span(values, width)); };
    const double rounding = product_error(width) * 1.01;
    const double longest = material_.longest_row + norm_of(material_.mean_row);
    std::vector<double> inputs(width, 2 * rounding * longest);
    double underflow = 1;
    for (i32 j = 0; j < screen_.n_coordinates(); ++j) {
      // How far a token's computed coordinate may lie from its true one.
      const double miss =
          j < backward_.n_rows
              ? rounding * longest * norm(static_cast<const float*>(backward_.row(j))) + 0x1p-120
              : 0;
      const double half_step = j < kLeading ? screen_.constants->leading_steps[j] / 2.0 : 0;
      screen_.coordinate_errors[j] = round_up(miss + half_step + largest[j] * Query::kMargin);
      const u16* row = screen_.transform + i64{j} * width;
      for (i32 k = 0; k < width; ++k)
        inputs[k] += rounding * (largest[j] + miss) * fabsf(widen_bf16(row[k]));
      underflow += largest[j] + miss;
    }
    std::ranges::transform(inputs, screen_.input_errors, round_up);
    screen_.constants->fixed_error =
        round_up(2 * rounding * longest * norm(screen_.centre) + underflow * 0x1p-100);
  }

  const Material& material_;
  Screen screen_;
  Matrix backward_;
  std::vector<Desk> desks_;
  std::vector<float> leading_;  // their steps are known only at the end
  std::vector<float> products_;
};

}  // namespace

StoredScreen encode(const Material& material, const Transform& transform, const ScreenShape& shape,
                    double done, double done_after) {
  constexpr i32 kBetweenReports = 128;
  StoredScreen stored(shape);
  Encoder encoder(material, transform, *stored);
  for (i32 first = 0; first < shape.n_groups(); first += kBetweenReports) {
    material.report(done + (done_after - done) * first / shape.n_groups());
    material.workers.run(lesser(kBetweenReports, shape.n_groups() - first),
                         [&](int worker, std::size_t i) {
                           encoder.encode_group(worker, first + static_cast<i32>(i));
                         });
  }
  encoder.finish();
  return stored;
}

}  // namespace tokendraw::cpu
