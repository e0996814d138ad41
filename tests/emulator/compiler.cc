// Takes the place of NVRTC and the driver: the host's compiler makes a library of generated source.
// Libraries are kept for other processes and later runs. The source is left beside each, for
// compile_with_nvrtc.cc.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "backend/cuda/runtime/runtime.h"
#include "controls.h"
#include "core/message.h"

namespace lanefold::detail::gpu {
namespace {

// The emulator's library, which generated code links to. Empty if the emulator is in a program,
// whose symbols are visible anyway.
std::string emulator_library() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&emulator::lanefold_emulator_controls), &found);
  return std::string_view(found.dli_fname).ends_with(".so") ? join("'", found.dli_fname, "'") : "";
}

void compile_for_host(const std::string& source_file, const std::string& library) {
  const std::string command =
      join("env -u LD_PRELOAD " LANEFOLD_COMPILER " -pipe -shared -nodefaultlibs '", source_file,
           "' ", emulator_library(), " -o '", library, "'");
  // NOLINTNEXTLINE(*-command-processor, cert-env33-c, concurrency-mt-unsafe)
  if (std::system(command.c_str()) != 0) fail<DeviceError>("emulator", "this failed: ", command);
}

}  // namespace

void require_compiler(std::string_view /*op*/) {}

std::shared_ptr<const void> load(const std::string& source) {
  namespace fs = std::filesystem;
  const std::string kept =
      join(LANEFOLD_KERNEL_FOLDER "/", std::hash<std::string>{}(source + emulator_library()));
  // Files are made in a private folder and then renamed, so no other process sees half of one.
  fs::create_directories(LANEFOLD_KERNEL_FOLDER);
  std::string folder = kept + "-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail<DeviceError>("emulator", "cannot make ", folder);
  std::ofstream(folder + "/kernel.cc") << source;
  if (!fs::exists(kept + ".so")) {
    compile_for_host(folder + "/kernel.cc", folder + "/kernel.so");
    fs::rename(folder + "/kernel.so", kept + ".so");
  }
  fs::rename(folder + "/kernel.cc", kept + ".cc");
  fs::remove(folder);
  void* const library = dlopen((kept + ".so").c_str(), RTLD_NOW);
  if (library == nullptr) fail<DeviceError>("emulator", dlerror());
  return std::make_shared<void*>(dlsym(library, "lanefold_entry"));
}

int launch(const void* loaded, int64_t blocks, const void* args, cuda::Gate gate,
           void* /*stream*/) {
  if (!gate.is_open()) return 0;
  return reinterpret_cast<int (*)(int64_t, const void*)>(*static_cast<void* const*>(loaded))(blocks,
                                                                                             args);
}

}  // namespace lanefold::detail::gpu
