//===- Cache.h - Compiled programs on disk ----------------------*- C++ -*-===//

#ifndef CEL_LIB_COMPILER_CACHE_H
#define CEL_LIB_COMPILER_CACHE_H

#include "ObjectCode.h"
#include "cel/Pipelines/Pipeline.h"

#include <optional>

namespace mlir::cel {

/// The place of one compilation in the cache. A cache that cannot be read or
/// written behaves like an empty one.
class CacheEntry {
public:
  CacheEntry(StringRef text, const Target &target,
             const PipelineOptions &options);

  /// In hexadecimal.
  StringRef getKey() const { return key; }

  std::optional<Objects> load() const;
  void store(const Objects &objects) const;

private:
  std::string getPath() const;

  /// Empty if there is no cache.
  std::string folder;
  std::string key;
};

} // namespace mlir::cel

#endif // CEL_LIB_COMPILER_CACHE_H
