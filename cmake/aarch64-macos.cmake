# A toolchain file for the Clang in Zig, which brings macOS's headers and stubs of its libraries.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_CXX_COMPILER $ENV{LANEFOLD_ZIG} c++ -target aarch64-macos.13.0)
set(CMAKE_CXX_ARCHIVE_CREATE "$ENV{LANEFOLD_ZIG} ar --format=darwin rcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
# Only installing needs it.
set(CMAKE_INSTALL_NAME_TOOL false)
