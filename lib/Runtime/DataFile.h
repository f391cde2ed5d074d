//===- DataFile.h - Values of parameters, read from a file ------*- C++ -*-===//
//
// A file is "CELDATA1" and a count. Each parameter follows as its name, a NUL,
// its `CelType`, its rank, its extents and its elements. Integers are int64_t,
// and everything is little-endian.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_RUNTIME_DATAFILE_H
#define CEL_LIB_RUNTIME_DATAFILE_H

#include "Instance.h"

#include <map>

namespace cel::runtime {

/// The arrays that an instance owns, by the name of their parameter.
using LoadedData = std::map<std::string, DeviceMemory>;

/// Binds every parameter in the file or, on failure, none of them.
CelStatus loadData(const char *path, Instance &instance, LoadedData &loaded);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_DATAFILE_H
