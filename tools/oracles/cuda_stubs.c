/* Stand-ins for the NVIDIA calls whose results ONNX Runtime reads. They report one sm_80 device,
   whose memory is the host's, and compute nothing. cuda.py adds a "return success" for every other
   call, and defines CUDA_MAJOR. */
#include <stdlib.h>
#include <string.h>

#define MEMORY_BYTES (16UL << 30)

#define ALLOCATES(f) int f(void **p, size_t n) { return (*p = calloc(1, n + 256)) ? 0 : 2; }
#define FREES(f) int f(void *p) { free(p); return 0; }
#define COPIES(f) int f(void *to, void *from, size_t n) { memmove(to, from, n); return 0; }
#define FILLS(f) int f(void *p, int byte, size_t n) { memset(p, byte, n); return 0; }
#define MAKES_HANDLE(f) int f(void **handle) { *handle = calloc(1, 8); return 0; }
#define GIVES_TEXT(f) const char *f(void) { return "stub CUDA"; }
#define GIVES_INT(f, value) int f(int *out) { *out = value; return 0; }
#define GIVES_SIZE(f, ...) int f(__VA_ARGS__, size_t *n) { *n = 256; return 0; }

ALLOCATES(cudaMalloc) ALLOCATES(cudaMallocHost) ALLOCATES(cudaHostAlloc)
FREES(cudaFree) FREES(cudaFreeHost)
COPIES(cudaMemcpy) COPIES(cudaMemcpyAsync)
FILLS(cudaMemset) FILLS(cudaMemsetAsync)
MAKES_HANDLE(cudaStreamCreate) MAKES_HANDLE(cudaStreamCreateWithFlags)
MAKES_HANDLE(cudaEventCreate) MAKES_HANDLE(cudaEventCreateWithFlags)
MAKES_HANDLE(cublasCreate_v2) MAKES_HANDLE(cublasLtCreate) MAKES_HANDLE(cudnnCreate)
GIVES_TEXT(cudaGetErrorString) GIVES_TEXT(cudaGetErrorName) GIVES_TEXT(cudnnGetErrorString)
GIVES_INT(cudaGetDeviceCount, 1) GIVES_INT(cudaGetDevice, 0)
GIVES_INT(cudaRuntimeGetVersion, CUDA_MAJOR * 1000)
GIVES_INT(cudaDriverGetVersion, CUDA_MAJOR * 1000)
GIVES_SIZE(cudnnDropoutGetStatesSize, void *a)
GIVES_SIZE(cudnnGetRNNWeightSpaceSize, void *a, void *b)
GIVES_SIZE(cudnnGetReductionWorkspaceSize, void *a, void *b, void *c, void *d)
GIVES_SIZE(cudnnGetReductionIndicesSize, void *a, void *b, void *c, void *d)

size_t cudnnGetVersion(void) { return CUDA_MAJOR < 12 ? 8900 : 91000; }

int cudaMemGetInfo(size_t *unused, size_t *total) {
  *unused = *total = MEMORY_BYTES;
  return 0;
}

/* The numbers are byte offsets into struct cudaDeviceProp. */
int cudaGetDeviceProperties(char *p) {
  memset(p, 0, 712);
  strcpy(p, "Stub sm_80");
  *(size_t *)(p + 288) = MEMORY_BYTES;                            /* totalGlobalMem */
  *(size_t *)(p + 296) = 48 << 10;                                /* sharedMemPerBlock */
  *(int *)(p + 308) = 32;                                         /* warpSize */
  for (int at = 320; at < 336; at += 4) *(int *)(p + at) = 1024;  /* block limits */
  for (int at = 336; at < 348; at += 4) *(int *)(p + at) = 65535; /* grid limits */
  *(int *)(p + 360) = 8;                                          /* major */
  *(int *)(p + (CUDA_MAJOR < 13 ? 388 : 384)) = 108;              /* multiProcessorCount */
  *(int *)(p + (CUDA_MAJOR < 13 ? 624 : 604)) = 2048;             /* maxThreadsPerMultiProcessor */
  return 0;
}

int cudaGetDeviceProperties_v2(char *p) { return cudaGetDeviceProperties(p); }

/* Recurrent kernels repack their weights at load, so these two call every matrix empty. */
int cudnnGetRNNWeightParams(void *handle, void *rnn, int layer, size_t n, void *space, int id,
                            void *weights_desc, void **weights, void *bias_desc, void **bias) {
  *weights = *bias = space;
  return 0;
}

int cudnnGetTensorNdDescriptor(void *desc, int n, int *type, int *rank, int *dims, int *strides) {
  *type = 0;
  *rank = n;
  for (int i = 0; i < n; i++) dims[i] = strides[i] = 0;
  return 0;
}

/* Listing the kernels starts TensorRT too, which needs a C++ object whose methods do nothing. */
static long nothing(void) { return 0; }
static void *methods[64] = {[0 ... 63] = nothing}, *object[2] = {methods, object};
void *createInferRuntime_INTERNAL(void) { return object; }
