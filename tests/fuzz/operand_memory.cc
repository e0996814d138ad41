#include "operand_memory.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <cstring>

#include "layout.h"

namespace lanefold::fuzz {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMostHeapBytes = size_t{16} << 20;
// An unlikely result in every dtype, so that an element which is never written shows.
constexpr std::byte kFiller{0xD5};

// Pages that are never touched cost nothing.
std::shared_ptr<std::byte> reserve_pages(size_t bytes) {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* block) { munmap(block, bytes); }};
}

}  // namespace

bool Memory::can_hold(const Operand& operand) {
  const Real bytes = (reach_of(operand) + 1) * operand.type().bytes();
  return bytes <= 0x1p38L && count_of(operand.shape) <= (bytes < kMostHeapBytes ? 1 << 20 : 1000);
}

Memory::Memory(const Operand& operand, int64_t skew)
    : type_(operand.type()), shape_(operand.shape), offsets_(offsets_of(operand)) {
  for (int64_t& offset : offsets_) offset *= type_.bytes();
  const int64_t lowest = offsets_.empty() ? 0 : std::ranges::min(offsets_);
  bytes_ = skew + (offsets_.empty() ? 0 : std::ranges::max(offsets_) - lowest + type_.bytes());
  if (bytes_ > kMostHeapBytes) {
    block_ = reserve_pages(bytes_);
  } else {
    block_ = {static_cast<std::byte*>(::operator new(bytes_)),
              [](std::byte* block) { ::operator delete(block); }};
    std::fill_n(block_.get(), bytes_, kFiller);
  }
  first_ = block_.get() + skew - lowest;
  for (const int64_t offset : offsets_) std::fill_n(first_ + offset, type_.bytes(), kFiller);
}

void Memory::write(const std::vector<Real>& values) {
  const size_t parts = type_.parts();
  const size_t size = type_.bytes() / parts;
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = type_.to_bits(values[i]);
    std::memcpy(first_ + offsets_[i / parts] + (i % parts * size), &bits, size);
  }
}

Array Memory::read() const {
  const size_t parts = type_.parts();
  const size_t size = type_.bytes() / parts;
  Array array{type_, shape_, std::vector<Real>(offsets_.size() * parts)};
  for (size_t i = 0; i < array.values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, first_ + offsets_[i / parts] + (i % parts * size), size);
    array.values[i] = type_.from_bits(bits);
  }
  return array;
}

std::vector<std::byte> Memory::contents() const {
  if (bytes_ <= kMostHeapBytes) return {block_.get(), block_.get() + bytes_};
  std::vector<std::byte> bytes(offsets_.size() * type_.bytes());
  for (size_t i = 0; i < offsets_.size(); ++i)
    std::memcpy(&bytes[i * type_.bytes()], first_ + offsets_[i], type_.bytes());
  return bytes;
}

bool Memory::gaps_are_untouched() const {
  if (bytes_ > kMostHeapBytes) return true;
  std::vector<std::byte> bytes = contents();
  for (const int64_t offset : offsets_)
    std::fill_n(bytes.begin() + (first_ + offset - block_.get()), type_.bytes(), kFiller);
  return std::ranges::count(bytes, kFiller) == std::ssize(bytes);
}

}  // namespace lanefold::fuzz
