// Takes the place of NVRTC and the driver: the host's compiler makes a library of generated source.
// Where there is NVRTC, it must accept the same source.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>

#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/runtime/runtime.h"
#include "controls.h"
#include "core/message.h"

namespace lanefold::detail::gpu {
namespace {

// What a generated library must link to. A program lends its symbols without that.
std::string emulator_library() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&emulator::lanefold_emulator_controls), &found);
  return std::string_view(found.dli_fname).ends_with(".so") ? join("'", found.dli_fname, "'") : "";
}

void* compile_for_host(const std::string& source) {
  std::string folder = std::filesystem::temp_directory_path() / "lanefold-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail<DeviceError>("emulator", "cannot make ", folder);
  std::ofstream(folder + "/kernel.cc") << source;
  const std::string command =
      join("env -u LD_PRELOAD " LANEFOLD_COMPILER " -pipe -shared -nodefaultlibs '", folder,
           "/kernel.cc' ", emulator_library(), " -o '", folder, "/kernel.so'");
  // NOLINTNEXTLINE(*-command-processor, cert-env33-c, concurrency-mt-unsafe)
  if (std::system(command.c_str()) != 0) fail<DeviceError>("emulator", "this failed: ", command);
  void* const library = dlopen((folder + "/kernel.so").c_str(), RTLD_NOW);
  if (library == nullptr) fail<DeviceError>("emulator", "cannot load what this made: ", command);
  std::filesystem::remove_all(folder);
  return dlsym(library, "lanefold_entry");
}

}  // namespace

void require_compiler(std::string_view /*op*/) {}

std::shared_ptr<const void> load(const std::string& source) {
  auto entry = std::async(std::launch::async, compile_for_host, source);
#ifdef LANEFOLD_HAS_NVRTC
  if (!compile(source, 90).empty()) ++emulator::lanefold_emulator_controls()->compiled_by_nvrtc;
#endif
  return std::make_shared<void*>(entry.get());
}

int launch(const void* loaded, int64_t blocks, const void* args, cuda::Gate gate,
           void* /*stream*/) {
  if (!gate.is_open()) return 0;
  return reinterpret_cast<int (*)(int64_t, const void*)>(*static_cast<void* const*>(loaded))(blocks,
                                                                                             args);
}

}  // namespace lanefold::detail::gpu
