// An extension that is built for an older chip, so that a newer one compiles its PTX.
template <int Rounds>
__global__ void churn(double* value) {
#pragma unroll
  for (int round = 0; round < Rounds; ++round) *value = pow(sin(*value), round + 1.5);
}

extern "C" int launch() {
  double* value = nullptr;
  cudaMalloc(&value, sizeof *value);
  churn<ROUNDS><<<1, 1>>>(value);
  const cudaError_t error = cudaGetLastError();
  return error != cudaSuccess ? error : cudaDeviceSynchronize();
}
