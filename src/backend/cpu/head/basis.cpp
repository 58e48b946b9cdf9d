#include "backend/cpu/head/basis.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <numbers>

namespace tokendraw::cpu {
namespace {

using Eigen::MatrixXd;
using Eigen::MatrixXf;
using Eigen::VectorXf;

// In Eigen's order each vector is a column.
MatrixXf covariance_of(std::span<const float> vectors, i32 width) {
  const MatrixXf all =
      Eigen::Map<const MatrixXf>(vectors.data(), width, std::ssize(vectors) / width);
  return all * all.transpose() / static_cast<float>(all.cols());
}

// A few hundred states cannot fill a covariance, and other text goes in other directions. So part
// of it gives way to its diagonal, and no element stays without variance.
MatrixXf shrunk(const MatrixXf& covariance, float n_states) {
  const auto width = static_cast<float>(covariance.rows());
  const float share = greater(0.3F, width / (width + 2 * n_states));
  const float mean = covariance.diagonal().mean();
  const float least = mean > 0 ? 1e-3F * mean : 1;
  MatrixXf result = (1 - share) * covariance;
  result.diagonal() = covariance.diagonal().array() + least;
  return result;
}

// Uniform over the rotations, from a fixed stream.
MatrixXf random_rotation(i32 size) {
  MatrixXf normal(size, size);
  for (i64 i = 0; i < normal.size(); ++i) {
    const Block128 bits = philox({static_cast<u32>(i), 0, 0, 0}, 0x5C4EE9);
    const float angle = static_cast<float>(bits.c) * 0x1p-31F * std::numbers::pi_v<float>;
    normal(i) = std::sqrt(2 * exponential(bits.a, bits.b)) * std::cos(angle);
  }
  const Eigen::HouseholderQR<MatrixXf> qr(normal);
  MatrixXf rotation = qr.householderQ();
  for (i32 j = 0; j < size; ++j) {
    if (qr.matrixQR()(j, j) < 0) rotation.col(j) *= -1;
  }
  return rotation;
}

}  // namespace

// With S S' the states' covariance, and U L U' that of the rows after S', the coordinates of a
// state are L^(1/4) U' inverse(S) v. Both kinds of vector then have the covariance L^(1/2), which
// makes the product of their lengths least.
Basis::Basis(i32 width, std::span<const float> states, std::span<const float> rows)
    : width_(width) {
  const Eigen::LLT<MatrixXf> cholesky(shrunk(
      covariance_of(states, width), static_cast<float>(states.size()) / static_cast<float>(width)));
  const MatrixXf root = cholesky.matrixL();
  const MatrixXf half = covariance_of(rows, width) * root;
  const MatrixXf spread = root.transpose() * half;
  if (cholesky.info() != Eigen::Success || !spread.allFinite()) return;
  const Eigen::SelfAdjointEigenSolver<MatrixXf> solver(spread);
  if (solver.info() != Eigen::Success) return;

  const float least = greater(solver.eigenvalues().mean() * 1e-4F, 1e-30F);
  MatrixXf columns = solver.eigenvectors().rowwise().reverse();
  for (i32 j = 0; j < width; ++j)
    columns.col(j) *= std::pow(greater(solver.eigenvalues()[width - 1 - j], least), 0.25F);
  cholesky.matrixU().solveInPlace(columns);
  forward_.assign(columns.data(), columns.data() + columns.size());
}

Transform Basis::transform(i32 n_coded) const {
  if (forward_.empty()) return {};
  MatrixXf columns = Eigen::Map<const MatrixXf>(forward_.data(), width_, width_);
  const MatrixXf coded = columns.middleCols(kLeading, n_coded);
  const MatrixXf rotated = coded * random_rotation(n_coded);
  columns.middleCols(kLeading, n_coded) = rotated;
  if (!(columns.array().abs() < 0x1p40F).all()) return {};

  // The rounded matrix is the transform, so its rounding is no error.
  Transform made{std::vector<u16>(columns.size())};
  MatrixXd forward(width_, width_);
  for (i64 i = 0; i < columns.size(); ++i) {
    made.forward[i] = to_bf16(columns(i));
    forward(i) = widen_bf16(made.forward[i]);
  }
  const MatrixXd backward = forward.inverse().transpose();
  // Nothing above is trusted: this check, with room for its own rounding, is all that the bound
  // needs.
  MatrixXd miss = forward * backward.transpose();
  miss.diagonal().array() -= 1;
  const double rounding =
      width_ * 0x1p-52 * forward.colwise().norm().dot(backward.colwise().norm());
  if (!(miss.norm() + rounding < 0x1p-23) || !(backward.norm() < 0x1p30)) return {};
  made.backward.assign(backward.data(), backward.data() + backward.size());
  return made;
}

}  // namespace tokendraw::cpu
