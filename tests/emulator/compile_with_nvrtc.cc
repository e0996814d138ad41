// Fails unless NVRTC accepts each file of generated source that the arguments name.
#include <fstream>
#include <iostream>
#include <span>

#include "backend/cuda/runtime/nvrtc.h"

int main(int argc, char** argv) {
  for (const char* path : std::span(argv + 1, argv + argc)) {
    try {
      std::string source;
      std::ifstream file(path);
      file.exceptions(std::ios::failbit);
      std::getline(file, source, '\0');
      lanefold::detail::gpu::compile(source, 90);
    } catch (const std::exception& error) {
      std::cerr << path << ": " << error.what() << '\n';
      return 1;
    }
  }
}
