//===- Memory.cpp - Memory that checks each access ------------------------===//

#include "Memory.h"

#include <algorithm>
#include <cstring>

using namespace standin;
using std::to_string;

Region::Region(Word size, bool perBlock)
    : bytes(static_cast<char *>(std::malloc(size + 1)), std::free),
      numBytes(size), perBlock(perBlock) {
  require(bytes != nullptr, Code::OutOfMemory, "the host has no memory left");
  pages.resize((size + pageSize - 1) / pageSize);
}

void Region::checkBounds(Word offset, Word size) const {
  if (offset > numBytes || size > numBytes - offset)
    fail(Code::IllegalAddress, "out of bounds: " + to_string(size) +
                                   " bytes at " + to_string(int64_t(offset)) +
                                   " of " + to_string(numBytes));
}

void Region::reportRace(Stamp other, const char *kind,
                        const Clock &clock) const {
  std::string who = other.time < clock.block ? "another block"
                    : other.thread >= Stamp::withWarp
                        ? "several threads"
                        : "thread " + to_string(other.thread);
  fail(Code::LaunchFailed, "a race with a " + std::string(kind) + " by " + who);
}

void Region::refine(Word index, unsigned shift) {
  Page &page = pages[index];
  Word size = std::min(pageSize, numBytes - index * pageSize);
  Cell initial{{page.filled ? Stamp::longAgo : 0, 0}, {}};
  std::vector<Cell> cells(((size - 1) >> shift) + 1, initial);
  if (!page.cells.empty())
    for (Word i = 0; i < cells.size(); ++i)
      cells[i] = page.cells[i >> (page.shift - shift)];
  page.cells = std::move(cells);
  page.shift = shift;
}

void Region::mark(Word offset, Word size, bool written) {
  for (Word end = offset + size, next; offset < end; offset = next) {
    Word index = offset / pageSize;
    Word pageEnd = std::min((index + 1) * pageSize, numBytes);
    next = std::min(end, pageEnd);
    Page &page = pages[index];
    if (offset % pageSize == 0 && next == pageEnd) {
      page = Page();
      page.filled = written;
      continue;
    }
    // No thread's access is wider than 32 bytes.
    if (unsigned shift = std::countr_zero(offset | next | 32);
        shift < page.shift)
      refine(index, shift);
    std::fill_n(&page.cells[offset % pageSize >> page.shift],
                (next - offset) >> page.shift,
                Cell{{written ? Stamp::longAgo : 0, 0}, {}});
  }
}

bool Region::isWritten(Word offset, Word size) const {
  for (Word end = offset + size; offset < end;) {
    const Page &page = pages[offset / pageSize];
    if (page.cells.empty()
            ? !page.filled
            : !page.cells[offset % pageSize >> page.shift].write.time)
      return false;
    offset = ((offset >> page.shift) + 1) << page.shift;
  }
  return true;
}

char *Region::overwrite(Word offset, Word size) {
  checkBounds(offset, size);
  mark(offset, size, /*written=*/true);
  return bytes.get() + offset;
}

const char *Region::read(Word offset, Word size) const {
  checkBounds(offset, size);
  require(isWritten(offset, size), Code::LaunchFailed,
          "a copy of unwritten memory to the host");
  return bytes.get() + offset;
}

void Region::copyFrom(Word offset, const Region &source, Word from, Word size) {
  require(&source != this || offset + size <= from || from + size <= offset,
          Code::LaunchFailed, "a copy between ranges that overlap");
  std::memcpy(overwrite(offset, size), source.bytes.get() + from, size);
  if (source.isWritten(from, size))
    return;
  for (Word i = 0; i < size; ++i)
    if (!source.isWritten(from + i, 1))
      mark(offset + i, 1, /*written=*/false);
}

Word Heap::allocate(Word size) {
  regions.push_back(std::make_unique<Region>(size));
  return base + ((regions.size() - 1) << offsetBits);
}

Word Heap::free(Word address) {
  require(find(address) && !offsetOf(address), Code::InvalidValue,
          "freeing what is not an allocation");
  Word size = find(address)->size();
  regions[(address - base) >> offsetBits].reset();
  return size;
}

Region &Heap::get(Word address, Word size) const {
  Region *region = find(address);
  require(region, Code::InvalidValue, "an address in no allocation");
  require(size <= region->size() && offsetOf(address) <= region->size() - size,
          Code::InvalidValue, "a range that passes the end of its allocation");
  return *region;
}
