// Trains a small network with each rank on its share of the batch:  hccl run -n 4 -- ./data_parallel
// The gradients are summed, so the loss follows that of a one-rank run.
#include <hccl.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>

namespace {

constexpr size_t kHidden = 16;
constexpr int kBatch = 240;
constexpr int kSteps = 400;
constexpr float kLearningRate = 0.1F;

void check(hcclResult_t result) {
  if (result == hcclSuccess) return;
  (void)std::fprintf(stderr, "%s\n", hcclGetLastError(nullptr));
  std::exit(1);
}

// The model is the sum of height * tanh(slope * x + shift) over its units.
struct Unit {
  float height, slope, shift;
};
using Model = std::array<Unit, kHidden>;
constexpr size_t kParameters = sizeof(Model) / sizeof(float);

// Adds one sample's share of the gradient, and gives its share of the loss.
float learn(const Model& model, int sample, Model& gradient) {
  const float x = 2 * static_cast<float>(sample) / kBatch - 1;
  float error = -std::sin(3 * x);
  for (const Unit& unit : model) error += unit.height * std::tanh(unit.slope * x + unit.shift);
  for (size_t index = 0; index < kHidden; ++index) {
    const Unit& unit = model[index];
    const float activation = std::tanh(unit.slope * x + unit.shift);
    const float inner = error / kBatch * unit.height * (1 - activation * activation);
    gradient[index].height += error / kBatch * activation;
    gradient[index].slope += inner * x;
    gradient[index].shift += inner;
  }
  return error * error / (2 * kBatch);
}

}  // namespace

int main() {
  hcclComm_t comm = nullptr;
  int rank = 0;
  int ranks = 0;
  check(hcclCommInitFromEnv(&comm));
  check(hcclCommUserRank(comm, &rank));
  check(hcclCommCount(comm, &ranks));

  // Every rank draws its own weights, and then takes rank 0's.
  std::mt19937 random(static_cast<unsigned>(rank));
  std::uniform_real_distribution<float> weight(-1, 1);
  Model model{};
  for (Unit& unit : model) unit = {weight(random), 2 * weight(random), weight(random)};
  check(hcclBcast(model.data(), kParameters, hcclFloat32, 0, comm, nullptr));

  for (int step = 0; step <= kSteps; ++step) {
    Model gradient{};
    float loss = 0;
    for (int sample = rank; sample < kBatch; sample += ranks) loss += learn(model, sample, gradient);

    check(hcclGroupStart());
    check(hcclAllReduce(gradient.data(), gradient.data(), kParameters, hcclFloat32, hcclSum, comm, nullptr));
    check(hcclAllReduce(&loss, &loss, 1, hcclFloat32, hcclSum, comm, nullptr));
    check(hcclGroupEnd());

    for (size_t index = 0; index < kHidden; ++index) {
      model[index].height -= kLearningRate * gradient[index].height;
      model[index].slope -= kLearningRate * gradient[index].slope;
      model[index].shift -= kLearningRate * gradient[index].shift;
    }
    if (rank == 0 && step % 100 == 0) std::printf("step %d loss %.7f\n", step, loss);
  }
  check(hcclCommDestroy(comm));
}
