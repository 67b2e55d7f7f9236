/* Two GPUs that do not exist: as much of libcuda and libnvidia-ml as dask-cuda and daskops call.
   Each device is one word of memory. A file /tmp/gpu-N-lost makes device N fail. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_SUPPORTED 3
static unsigned word;

static int visible(void) {
  const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
  return chosen ? atoi(chosen) : 0;
}

int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = visible(); return 0; }
int cuDeviceGetUuid(char *id, int device) { memset(id, device + 1, 16); return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &word; return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuMemAlloc_v2(unsigned **at, size_t size) {
  char mark[32];
  sprintf(mark, "/tmp/gpu-%d-lost", visible());
  *at = &word;
  return access(mark, F_OK) ? 0 : 46;
}
int cuMemsetD32_v2(unsigned *at, unsigned value, size_t count) { *at = value; return 0; }
int cuMemcpyDtoH_v2(void *to, unsigned *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemFree_v2(unsigned *at) { return 0; }
int cuGetErrorString(int code, const char **text) { *text = "device is unavailable"; return 0; }

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "580.1"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetName(size_t handle, char *text, unsigned size) { strcpy(text, "T4"); return 0; }
int nvmlDeviceGetUUID(size_t handle, char *text, unsigned size) { sprintf(text, "GPU-%zu", handle); return 0; }
int nvmlDeviceGetMemoryInfo(size_t handle, size_t *bytes) { bytes[0] = bytes[1] = 1L << 34; return 0; }
int nvmlDeviceGetUtilizationRates(size_t handle, unsigned *rates) { return 0; }
int nvmlDeviceGetCpuAffinity(size_t handle, unsigned size, size_t *set) { return NOT_SUPPORTED; }
int nvmlDeviceGetMigMode(size_t handle, unsigned *now, unsigned *next) { return NOT_SUPPORTED; }
int nvmlDeviceIsMigDeviceHandle(size_t handle, unsigned *is) { *is = 0; return 0; }
int nvmlDeviceGetComputeRunningProcesses_v2(size_t handle, unsigned *n, void *all) { *n = 0; return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(size_t handle, unsigned *n, void *all) { *n = 0; return 0; }
