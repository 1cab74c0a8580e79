#include "plan/harmless.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace glowplug {
namespace {

// Each stands between spaces. One that ends in '*' is the start of a name.
constexpr std::string_view read_at_start =
    " LANG LANGUAGE LC_* LOCPATH GCONV_PATH TZ TZDIR LD_LIBRARY_PATH LD_PRELOAD LD_BIND_NOW LD_AUDIT"
    " GLIBC_TUNABLES MALLOC_* __PYVENV_LAUNCHER__ _PYTHON_* PYTHON_COLORS PYTHON_CONTEXT_AWARE_WARNINGS"
    " PYTHON_CPU_COUNT PYTHON_DISABLE_REMOTE_DEBUG PYTHON_FROZEN_MODULES PYTHON_GIL PYTHON_JIT PYTHON_LAZY_IMPORTS"
    " PYTHON_THREAD_INHERIT_CONTEXT PYTHON_TLBC PYTHONBREAKPOINT PYTHONCOERCECLOCALE PYTHONDEBUG PYTHONDEVMODE"
    " PYTHONDONTWRITEBYTECODE PYTHONEXECUTABLE PYTHONFAULTHANDLER PYTHONHASHSEED PYTHONHOME PYTHONINTMAXSTRDIGITS"
    " PYTHONIOENCODING PYTHONMALLOC PYTHONNOUSERSITE PYTHONOPTIMIZE PYTHONPATH PYTHONPLATLIBDIR PYTHONPYCACHEPREFIX"
    " PYTHONSAFEPATH PYTHONUNBUFFERED PYTHONUSERBASE PYTHONUTF8 PYTHONWARNDEFAULTENCODING PYTHONWARNINGS ";

constexpr std::string_view harmless =
    // Who and where.
    " HOME USER LOGNAME USERNAME SHELL PATH PWD TMPDIR TEMP TMP XDG_* CONDA_PREFIX CONDA_DEFAULT_ENV VIRTUAL_ENV"
    " SETUPTOOLS_USE_DISTUTILS SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE OPENSSL_CONF"
    " LIBRARY_PATH CPATH PKG_CONFIG_PATH CC CXX CI GLOWPLUG_HOME"
    // The terminal and the desktop.
    " TERM COLORTERM TERM_PROGRAM TERMINFO COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE PAGER GIT_PAGER"
    " DISPLAY WAYLAND_DISPLAY QT_QPA_* MPLBACKEND MPLCONFIGDIR MATPLOTLIBRC MUJOCO_GL PYOPENGL_PLATFORM"
    // Threads and ranks.
    " OMP_* GOMP_* KMP_* __KMP_* MKL_* OPENBLAS_* GOTO* BLIS_* NUMEXPR_* VECLIB_MAXIMUM_THREADS RAYON_NUM_THREADS"
    " POLARS_MAX_THREADS TOKENIZERS_PARALLELISM RANK LOCAL_RANK NODE_RANK WORLD_SIZE LOCAL_WORLD_SIZE"
    " SLURM_PROCID SLURM_LOCALID SLURM_NTASKS SLURM_CPUS_PER_TASK"
    // GPUs and their libraries.
    " CUDA_* CUBLAS* CUDNN_* CUFFT_* CURAND_* CUSOLVER* CUSPARSE* CUTENSOR_* CUPY_* NVRTC_* NVIDIA_* NCCL_* __NV* __GL*"
    " ROCM_HOME ROCM_PATH TORCH_* TORCHINDUCTOR_* TORCHDYNAMO_* PYTORCH_* TRITON_* JAX_* XLA_FLAGS XLA_PYTHON_* NUMBA_*"
    " TF_CPP_* TF_ENABLE_* TF_FORCE_GPU_ALLOW_GROWTH TPU_SKIP_MDS_QUERY KERAS_BACKEND KERAS_HOME NPY_* GRPC_VERBOSITY"
    " _RJEM_MALLOC_CONF JPY_PARENT_PID HDF5_PLUGIN_PATH"
    // Caches.
    " HF_HOME HF_HUB_CACHE HF_DATASETS_CACHE HUGGINGFACE_HUB_CACHE TRANSFORMERS_CACHE TRANSFORMERS_VERBOSITY"
    " HF_HUB_ETAG_TIMEOUT HF_HUB_DOWNLOAD_TIMEOUT WANDB_MODE WANDB_DIR ";

constexpr std::string_view switches = " 0 1 true false on off yes no ";

bool is_listed(std::string_view list, std::string_view name) {
  for (std::size_t start = 1, end = 0; (end = list.find(' ', start)) != std::string_view::npos; start = end + 1) {
    const std::string_view entry = list.substr(start, end - start);
    if (entry.ends_with('*') ? name.starts_with(entry.substr(0, entry.size() - 1)) : name == entry) return true;
  }
  return false;
}

bool sounds_secret(std::string_view name) {
  constexpr std::string_view words[] = {"SECRET", "PASS", "KEY", "AUTH", "CRED", "COOKIE", "URL", "URI", "_TOKEN"};
  return name != "CURL_CA_BUNDLE" && std::ranges::any_of(words, [&](auto word) { return contains(name, word); });
}

bool consists_of(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_small_number(std::string_view text) {
  const bool is_fraction = text.starts_with("0.") || contains(text, "e-");
  return consists_of(text, "0123456789.e-") && text.size() <= (is_fraction ? 7U : 3U);
}

}  // namespace

bool is_read_at_start(std::string_view name) {
  return is_listed(read_at_start, name) && !sounds_secret(name);
}

bool is_harmless_variable(std::string_view name, std::string_view value) {
  if (value.empty() || (value.size() <= 5 && is_listed(switches, lowercase(value)))) return true;
  return is_read_at_start(name) || ((is_listed(harmless, name) || is_small_number(value)) && !sounds_secret(name));
}

bool is_harmless_argument(std::string_view argument) {
  const std::size_t equals = std::min(argument.find('='), argument.size());
  const std::string_view name = argument.substr(0, equals);
  const bool is_option = (name.starts_with("--") || name.size() == 2 || equals < argument.size()) &&
                         name.size() <= 24 && consists_of(name, "abcdefghijklmnopqrstuvwxyz-_.");
  return is_small_number(argument) ||
         (is_option && is_small_number(argument.substr(std::min(equals + 1, argument.size()))));
}

}  // namespace glowplug
