// A stand-in for NVIDIA's driver, to be preloaded: a card that does no arithmetic.
//
// It answers for the CUDA runtime, the driver, NVML and the launches of cuBLAS, cuDNN and cuFFT, so that torch, vLLM
// and Triton run their real CUDA code. It holds them to the card's memory and to the rules of a graph's capture.
// What is read back from the card is zero, except that `all()` is true. A call that is missing here fails.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include <driver_types.h>

namespace {

// The file that all processes of one start share. `Ledger` in cards.py writes it, and reads it back.
struct Card {
  char name[64];
  int64_t major, minor, processors, shared_bytes, total_bytes, context_bytes;
  std::atomic<int64_t> used_bytes, peak_bytes, graphs, replays;
};

Card& card() {
  static void* mapped =
      mmap(nullptr, sizeof(Card), PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("STAND_IN_CARD"), O_RDWR), 0);
  return *static_cast<Card*>(mapped);
}

// Libraries register their kernels before this one's globals are built, and free memory after they are gone.
struct Process {
  std::mutex lock;
  std::map<char*, size_t> on_card, pinned;
  std::map<const void*, bool> is_all;
};
Process& process() {
  static Process* own = new Process;
  return *own;
}

std::atomic<bool> has_context;
std::atomic<uintptr_t> handles{0x1000};
thread_local uintptr_t capture;  // the graph that this thread is capturing
thread_local void* captured_stream;
thread_local bool capture_is_broken, after_all;
thread_local struct { dim3 grid, block; size_t shared; void* stream; } configuration;

int new_handle(void** handle) { return *handle = reinterpret_cast<void*>(handles += 16), 0; }

bool take(int64_t bytes) {
  int64_t used = card().used_bytes += bytes;
  if (used > card().total_bytes) return card().used_bytes -= bytes, false;
  if (used > card().peak_bytes) card().peak_bytes = used;
  return true;
}

int use_context() {
  if (!has_context.exchange(true) && !take(card().context_bytes)) return cudaErrorMemoryAllocation;
  return 0;
}

bool holds(std::map<char*, size_t>& blocks, const void* pointer) {
  std::lock_guard<std::mutex> guard(process().lock);
  auto after = blocks.upper_bound((char*)pointer);
  return after != blocks.begin() && (--after, (char*)pointer < after->first + after->second);
}

int allocate(std::map<char*, size_t>& blocks, void** pointer, size_t bytes, int access) {
  *pointer = mmap(nullptr, bytes + !bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::lock_guard<std::mutex> guard(process().lock);
  return blocks[(char*)*pointer] = bytes, 0;
}

size_t release(std::map<char*, size_t>& blocks, void* pointer) {
  std::lock_guard<std::mutex> guard(process().lock);
  auto block = blocks.extract((char*)pointer);
  if (block) munmap(pointer, block.mapped());
  return block ? block.mapped() : 0;
}

int wait_for_card() { return capture ? (capture_is_broken = true, cudaErrorStreamCaptureUnsupported) : 0; }

int launch(const void* kernel, dim3 grid, dim3 block, size_t shared) {
  size_t threads = size_t(block.x) * block.y * block.z;
  if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535 || !threads || threads > 1024 ||
      shared > size_t(card().shared_bytes))
    return cudaErrorInvalidConfiguration;
  std::lock_guard<std::mutex> guard(process().lock);
  auto found = process().is_all.find(kernel);
  after_all = found != process().is_all.end();
  return 0;
}

thread_local int last_error;
int noted(int error) { return error ? last_error = error : 0; }

int attribute(int which) {
  switch (which) {
    case cudaDevAttrMaxThreadsPerBlock: case cudaDevAttrMaxBlockDimX: case cudaDevAttrMaxBlockDimY: return 1024;
    case cudaDevAttrMaxGridDimX: return INT32_MAX;
    case cudaDevAttrMaxGridDimY: case cudaDevAttrMaxGridDimZ: return 65535;
    case cudaDevAttrMaxSharedMemoryPerBlock: return 48 << 10;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return card().shared_bytes;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrMaxRegistersPerBlock: case cudaDevAttrMaxRegistersPerMultiprocessor: return 65536;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return card().major == 9 ? 2048 : card().major == 8 ? 1536 : 1024;
    case cudaDevAttrMultiProcessorCount: return card().processors;
    case cudaDevAttrComputeCapabilityMajor: return card().major;
    case cudaDevAttrComputeCapabilityMinor: return card().minor;
    case cudaDevAttrClockRate: case cudaDevAttrMemoryClockRate: return 1500000;
    case cudaDevAttrGlobalMemoryBusWidth: return 256;
    default: return 0;
  }
}

int driver_version() { return getenv("STAND_IN_OLD_DRIVER") ? 12040 : 13000; }

}  // namespace

#define DOES_NOTHING(name) int name() { return 0; }
#define MAKES_HANDLE(name) int name(void** handle) { return new_handle(handle); }
#define GIVES(name, type, value) int name(type* result) { return *result = (value), 0; }

extern "C" {

// The runtime

void** __cudaRegisterFatBinary() { static void* handle; return &handle; }
void __cudaRegisterFunction(void**, const void* kernel, char*, const char* name) {
  if (strstr(name, "and_kernel_cuda")) process().is_all[kernel] = true;
}
DOES_NOTHING(__cudaRegisterFatBinaryEnd) DOES_NOTHING(__cudaRegisterVar) DOES_NOTHING(__cudaUnregisterFatBinary)
int __cudaGetKernel(const void** kernel, const void* function) { return *kernel = function, 0; }
int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void* stream) {
  return configuration = {grid, block, shared, stream}, 0;
}
int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void** stream) {
  *grid = configuration.grid, *block = configuration.block;
  return *shared = configuration.shared, *stream = configuration.stream, 0;
}
int cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t shared) {
  return noted(launch(kernel, grid, block, shared));
}
int __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t shared) {
  return noted(launch(kernel, grid, block, shared));
}
int cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* kernel) {
  return noted(launch(kernel, given->gridDim, given->blockDim, given->dynamicSmemBytes));
}
int cudaGetLastError() { int error = last_error; return last_error = 0, error; }
int cudaPeekAtLastError() { return last_error; }
int cudaFuncGetAttributes(cudaFuncAttributes* found) {
  *found = {};
  int generation = 10 * card().major + card().minor;
  found->ptxVersion = found->binaryVersion = generation == 89 ? 86 : generation;  // the nearest that torch holds
  return found->maxThreadsPerBlock = 1024, found->numRegs = 32, 0;
}
int cudaFuncSetAttribute(void*, int which, int value) {
  bool is_too_much = which == cudaFuncAttributeMaxDynamicSharedMemorySize && value > card().shared_bytes;
  return noted(is_too_much ? cudaErrorInvalidValue : 0);
}
GIVES(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 2)

int cudaGetDeviceCount(int* count) { return *count = 1, driver_version() < 13000 ? cudaErrorInsufficientDriver : 0; }
GIVES(cudaGetDevice, int, 0) GIVES(cudaDriverGetVersion, int, driver_version())
int cudaSetDevice(int device) { return noted(device ? cudaErrorInvalidDevice : use_context()); }
int cudaDeviceGetAttribute(int* value, int which) { return *value = attribute(which), 0; }
int cudaDeviceGetStreamPriorityRange(int* least, int* most) { return *least = 0, *most = -5, 0; }
int cudaGetDeviceProperties(cudaDeviceProp* found) {
  *found = {};
  strcpy(found->name, card().name);
  found->major = card().major, found->minor = card().minor, found->totalGlobalMem = card().total_bytes;
  found->multiProcessorCount = card().processors, found->warpSize = 32, found->l2CacheSize = 4 << 20;
  found->maxThreadsPerBlock = found->maxThreadsDim[0] = found->maxThreadsDim[1] = 1024, found->maxThreadsDim[2] = 64;
  found->maxGridSize[0] = INT32_MAX, found->maxGridSize[1] = found->maxGridSize[2] = 65535;
  found->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  found->maxBlocksPerMultiProcessor = 16, found->regsPerBlock = found->regsPerMultiprocessor = 65536;
  found->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  found->sharedMemPerBlockOptin = found->sharedMemPerMultiprocessor = card().shared_bytes;
  return found->unifiedAddressing = found->canMapHostMemory = 1, 0;
}

// The card's memory cannot be read or written, so a kernel for the host that is given some of it crashes.
int cudaMalloc(void** pointer, size_t bytes) {
  if (use_context() || !take(bytes)) return noted(cudaErrorMemoryAllocation);
  return allocate(process().on_card, pointer, bytes, PROT_NONE);
}
int cudaFree(void* pointer) { return card().used_bytes -= release(process().on_card, pointer), use_context(); }
int cudaHostAlloc(void** pointer, size_t bytes) {
  return use_context(), allocate(process().pinned, pointer, bytes, PROT_READ | PROT_WRITE);
}
int cudaFreeHost(void* pointer) { return release(process().pinned, pointer), 0; }
int cudaHostGetDevicePointer(void** mapped, void* pointer) { return *mapped = pointer, 0; }
int cudaMemGetInfo(size_t* free, size_t* total) {
  use_context();
  return *total = card().total_bytes, *free = *total - card().used_bytes, 0;
}
int cudaPointerGetAttributes(cudaPointerAttributes* found, void* pointer) {
  *found = {};
  found->type = holds(process().on_card, pointer) ? cudaMemoryTypeDevice
                : holds(process().pinned, pointer) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
  return found->devicePointer = found->hostPointer = pointer, 0;
}
int cudaMemcpyAsync(void* to, const void* from, size_t bytes) {
  if (holds(process().on_card, to)) return 0;
  holds(process().on_card, from) ? memset(to, after_all, bytes) : memmove(to, from, bytes);
  return 0;
}
int cudaMemcpy(void* to, const void* from, size_t bytes) {
  return capture ? noted(wait_for_card()) : cudaMemcpyAsync(to, from, bytes);
}
DOES_NOTHING(cudaMemset) DOES_NOTHING(cudaMemsetAsync) DOES_NOTHING(cudaMemcpy2DAsync)

MAKES_HANDLE(cudaStreamCreate) MAKES_HANDLE(cudaStreamCreateWithFlags) MAKES_HANDLE(cudaStreamCreateWithPriority)
MAKES_HANDLE(cudaEventCreate) MAKES_HANDLE(cudaEventCreateWithFlags)
DOES_NOTHING(cudaStreamDestroy) DOES_NOTHING(cudaStreamWaitEvent) DOES_NOTHING(cudaStreamQuery)
DOES_NOTHING(cudaEventDestroy) DOES_NOTHING(cudaEventRecord) DOES_NOTHING(cudaEventRecordWithFlags)
DOES_NOTHING(cudaEventQuery) GIVES(cudaEventElapsedTime, float, 1)
int cudaStreamGetPriority(void*, int* priority) { return *priority = 0, 0; }
int cudaDeviceSynchronize() { return noted(wait_for_card()); }
int cudaStreamSynchronize(void* stream) { return stream == captured_stream ? noted(wait_for_card()) : 0; }
int cudaEventSynchronize() { return noted(wait_for_card()); }

int cudaStreamBeginCapture(void* stream) { return captured_stream = stream, capture = handles += 16, capture_is_broken = false, 0; }
int cudaStreamEndCapture(void*, uintptr_t* graph) {
  *graph = capture, capture = 0, card().graphs += !capture_is_broken;
  return noted(capture_is_broken ? cudaErrorStreamCaptureInvalidated : 0);
}
int cudaStreamIsCapturing(void* stream, int* status) { return *status = capture && stream, 0; }
int cudaStreamGetCaptureInfo(void* stream, int* status, uintptr_t* id, uintptr_t* graph) {
  if (id) *id = capture;
  if (graph) *graph = capture;
  return cudaStreamIsCapturing(stream, status);
}
int cudaGraphGetNodes(void*, void*, size_t* count) { return *count = 1, 0; }
int cudaGraphLaunch() { return after_all = false, card().replays++, 0; }
MAKES_HANDLE(cudaGraphInstantiateWithFlags) DOES_NOTHING(cudaGraphDestroy) DOES_NOTHING(cudaGraphExecDestroy)
DOES_NOTHING(cudaThreadExchangeStreamCaptureMode)

// The driver, which Triton and torch's own run-time compilers call

DOES_NOTHING(cuInit) GIVES(cuDriverGetVersion, int, driver_version()) GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceGetCount, int, 1) GIVES(cuCtxGetDevice, int, 0) GIVES(cuCtxGetCurrent, uintptr_t, has_context)
int cuDevicePrimaryCtxRetain(uintptr_t* context) { return *context = 1, use_context(); }
int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* is_active) { return *flags = 0, *is_active = has_context, 0; }
int cuDeviceGetAttribute(int* value, int which) { return *value = attribute(which), 0; }
int cuGetErrorString(int, const char** text) { return *text = "the stand-in driver refused", 0; }
MAKES_HANDLE(cuModuleLoad) MAKES_HANDLE(cuModuleLoadData) MAKES_HANDLE(cuModuleLoadDataEx)
MAKES_HANDLE(cuModuleGetFunction) DOES_NOTHING(cuModuleUnload) DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuFuncSetAttribute) DOES_NOTHING(cuFuncSetCacheConfig) DOES_NOTHING(cuTensorMapEncodeTiled)
int cuFuncGetAttribute(int* value, int which) { return *value = which == 0 ? 1024 : which == 4 ? 32 : 0, 0; }
int cuPointerGetAttribute(void** mapped, int, void* pointer) {
  *mapped = pointer;
  return holds(process().on_card, pointer) || holds(process().pinned, pointer) ? 0 : cudaErrorInvalidValue;
}
int cuLaunchKernel(void* kernel, unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared) {
  return launch(kernel, {x, y, z}, {bx, by, bz}, shared);
}
struct DriverLaunch { dim3 grid, block; unsigned shared; };
int cuLaunchKernelEx(const DriverLaunch* given, void* kernel) {
  return launch(kernel, given->grid, given->block, given->shared);
}
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long, int* status) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (status) *status = !*function;
  return 0;
}

// Libraries link these, and do without them.
#define REFUSES(name) int name() { return cudaErrorNotSupported; }
REFUSES(cuGetExportTable)
REFUSES(cuGetProcAddress_v2) REFUSES(cuLaunchCooperativeKernel) REFUSES(cuLinkAddData_v2) REFUSES(cuLinkComplete)
REFUSES(cuLinkCreate_v2) REFUSES(cuMemAddressFree) REFUSES(cuMemAddressReserve) REFUSES(cuMemCreate)
REFUSES(cuMemGetAllocationGranularity) REFUSES(cuMemMap) REFUSES(cuMemRelease) REFUSES(cuMemSetAccess)
REFUSES(cuMemUnmap) REFUSES(cuOccupancyMaxActiveBlocksPerMultiprocessor) REFUSES(cuCtxGetLimit) REFUSES(cuCtxSetLimit)

// cuBLAS, cuDNN and cuFFT. They ask for no workspace, so theirs is not counted.

MAKES_HANDLE(cublasCreate_v2) DOES_NOTHING(cublasDestroy_v2) DOES_NOTHING(cublasSetStream_v2)
DOES_NOTHING(cublasSetWorkspace_v2) DOES_NOTHING(cublasSetMathMode) DOES_NOTHING(cublasSetPointerMode_v2)
DOES_NOTHING(cublasGetPointerMode_v2) DOES_NOTHING(cublasSgemm_v2) DOES_NOTHING(cublasSgemv_v2)
DOES_NOTHING(cublasSdot_v2) DOES_NOTHING(cublasDgemm_v2) DOES_NOTHING(cublasSgemmStridedBatched)
DOES_NOTHING(cublasGemmEx) DOES_NOTHING(cublasSgemmEx) DOES_NOTHING(cublasGemmStridedBatchedEx)
int cublasGetMathMode(void*, int* mode) { return *mode = 0, 0; }
MAKES_HANDLE(cublasLtCreate) DOES_NOTHING(cublasLtMatmul)
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void*, int* count) {
  return *count = 1, 0;
}

MAKES_HANDLE(cudnnCreate) DOES_NOTHING(cudnnSetStream) DOES_NOTHING(cudnnConvolutionForward)
DOES_NOTHING(cudnnConvolutionBackwardData) DOES_NOTHING(cudnnBatchNormalizationForwardInference)
int cudnnGetConvolutionForwardWorkspaceSize(void*, void*, void*, void*, void*, int, size_t* bytes) {
  return *bytes = 0, 0;
}
int cudnnGetConvolutionBackwardDataWorkspaceSize(void*, void*, void*, void*, void*, int, size_t* bytes) {
  return *bytes = 0, 0;
}
int cudnnGetConvolutionForwardAlgorithm_v7(void*, void*, void*, void*, void*, int, int* count, void* algorithm) {
  return memset(algorithm, 0, 48), *count = 1, 0;
}
int cudnnGetConvolutionBackwardDataAlgorithm_v7(void*, void*, void*, void*, void*, int, int* count, void* algorithm) {
  return memset(algorithm, 0, 48), *count = 1, 0;
}

GIVES(cufftCreate, int, 1) DOES_NOTHING(cufftDestroy) DOES_NOTHING(cufftSetAutoAllocation)
DOES_NOTHING(cufftSetStream) DOES_NOTHING(cufftSetWorkArea) DOES_NOTHING(cufftXtExec)
int cufftXtMakePlanMany(int, int, void*, void*, long, long, int, void*, long, long, int, long, size_t* bytes) {
  return *bytes = 0, 0;
}

// NVML

DOES_NOTHING(nvmlInit) DOES_NOTHING(nvmlInit_v2) DOES_NOTHING(nvmlInitWithFlags) DOES_NOTHING(nvmlShutdown)
GIVES(nvmlDeviceGetCount_v2, unsigned, 1)
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) { return index ? 2 : new_handle(device); }
int nvmlDeviceGetHandleByUUID(const char*, void** device) { return new_handle(device); }
int nvmlDeviceGetIndex(void*, unsigned* index) { return *index = 0, 0; }
int nvmlDeviceGetName(void*, char* name) { return strcpy(name, card().name), 0; }
int nvmlDeviceGetUUID(void*, char* uuid) { return strcpy(uuid, "GPU-00000000-0000-0000-0000-000000000000"), 0; }
int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  return *major = card().major, *minor = card().minor, 0;
}
int nvmlDeviceGetMemoryInfo(void*, int64_t* bytes) {
  return bytes[0] = card().total_bytes, bytes[2] = card().used_bytes, bytes[1] = bytes[0] - bytes[2], 0;
}
}
