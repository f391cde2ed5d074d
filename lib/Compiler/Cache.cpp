//===- Cache.cpp - Compiled programs on disk ------------------------------===//
//
// An entry is a checksum of its key and contents, then each object after its
// 64-bit size. It is renamed into place, so a reader sees all of it or none.
//
//===----------------------------------------------------------------------===//

#include "Cache.h"

#include "Text.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <link.h>

using namespace mlir;
using namespace mlir::cel;
namespace fs = llvm::sys::fs;

/// LLVM prunes only the files that start with this.
static constexpr StringLiteral prefix = "/llvmcache-";
static constexpr size_t digestSize = 40;

static std::string digest(ArrayRef<StringRef> pieces) {
  llvm::BLAKE3 hasher;
  for (StringRef piece : pieces) {
    hasher.update(std::to_string(piece.size()) + ':');
    hasher.update(piece);
  }
  return llvm::toHex(hasher.final<digestSize / 2>(), /*LowerCase=*/true);
}

/// The ELF notes, and so the build ID, of the loaded file that holds
/// `function`.
template <typename Function>
static std::string getBuildNotes(Function *function) {
  struct Search {
    uintptr_t address;
    std::string notes;
  } search{reinterpret_cast<uintptr_t>(function), ""};
  dl_iterate_phdr(
      [](dl_phdr_info *file, size_t, void *data) {
        Search &search = *static_cast<Search *>(data);
        search.notes.clear();
        int found = 0;
        for (const auto &segment :
             ArrayRef(file->dlpi_phdr, file->dlpi_phnum)) {
          uintptr_t start = file->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == PT_LOAD)
            found |= search.address - start < segment.p_memsz;
          else if (segment.p_type == PT_NOTE)
            // NOLINTNEXTLINE(performance-no-int-to-ptr): as the loader gives
            // it.
            search.notes.append(reinterpret_cast<char *>(start),
                                segment.p_memsz);
        }
        return found;
      },
      &search);
  return search.notes;
}

static std::string getFolder() {
  if (const char *chosen = std::getenv("CEL_CACHE_DIR"))
    return chosen;
  SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder))
    return "";
  // The XDG rules ignore a relative or empty XDG_CACHE_HOME.
  if (!llvm::sys::path::is_absolute(folder)) {
    if (!llvm::sys::path::home_directory(folder))
      return "";
    folder += "/.cache";
  }
  return (folder + "/cel").str();
}

CacheEntry::CacheEntry(StringRef text, const Target &target,
                       const PipelineOptions &options)
    : folder(getFolder()) {
  static const std::string build = digest(
      {getBuildNotes(getFolder), getBuildNotes(registerMLIRContextCLOptions),
       getBuildNotes(llvm::pruneCache)});
  const SetTargetPassOptions &machine = options.machine;
  std::string numbers = llvm::formatv(
      "{0} {1} {2} {3} {4} {5} {6}", options.cores, options.plan,
      machine.vectorBits, machine.cacheBytes, machine.sharedCacheBytes,
      machine.scale, machine.blockBytes);
  key = digest({build, target.cpu, llvm::join(target.features, ","), numbers,
                dropFilePositions(text)});
}

std::string CacheEntry::getPath() const {
  return (folder + prefix + key).str();
}

std::optional<Objects> CacheEntry::load() const {
  if (folder.empty())
    return std::nullopt;
  auto file = llvm::MemoryBuffer::getFile(getPath(), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  StringRef contents = (*file)->getBuffer().substr(digestSize);
  if (!(*file)->getBuffer().starts_with(digest({key, contents})))
    return std::nullopt;

  llvm::DataExtractor data(contents, /*IsLittleEndian=*/true, 8);
  Objects objects;
  for (uint64_t at = 0; data.isValidOffsetForDataOfSize(at, 8);) {
    uint64_t size = data.getU64(&at);
    objects.emplace_back(data.getBytes(&at, size));
  }
  return objects;
}

void CacheEntry::store(const Objects &objects) const {
  if (folder.empty() ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    return;
  // llvm::TempFile would take over the host program's signal handlers.
  std::string temporary = getPath() + ".XXXXXX";
  int descriptor = mkstemp(temporary.data());
  if (descriptor < 0)
    return;

  std::string contents;
  llvm::raw_string_ostream os(contents);
  for (const std::string &object : objects) {
    llvm::support::endian::write<uint64_t>(os, object.size(),
                                           llvm::endianness::little);
    os << object;
  }
  llvm::raw_fd_ostream file(descriptor, /*shouldClose=*/true);
  file << digest({key, contents}) << contents;
  file.close();
  if (file.has_error() || fs::rename(temporary, getPath())) {
    file.clear_error();
    std::ignore = fs::remove(temporary);
    return;
  }
  llvm::pruneCache(folder, {.Interval = std::chrono::seconds(0),
                            .Expiration = std::chrono::days(30),
                            .MaxSizeBytes = uint64_t(512) << 20,
                            .MaxSizeFiles = 2048});
}
