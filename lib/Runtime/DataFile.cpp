//===- DataFile.cpp - Values of parameters, read from a file --------------===//

#include "DataFile.h"

#include "cel/Runtime/Status.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

using namespace cel::runtime;

static int64_t readInteger(std::istream &in) {
  int64_t value = 0;
  in.read(reinterpret_cast<char *>(&value), sizeof value);
  return value;
}

static bool readSameType(std::istream &in, const CelField &field) {
  return readInteger(in) == field.type && readInteger(in) == field.rank &&
         std::all_of(field.shape, field.shape + field.rank,
                     [&](int64_t extent) { return readInteger(in) == extent; });
}

static CelStatus readArray(std::istream &in, int64_t bytes, Device &device,
                           DeviceMemory &array) {
  if (CelStatus status = Device::getHost().allocate(bytes, array))
    return status;
  in.read(reinterpret_cast<char *>(array.get()), bytes);
  if (device.isHost())
    return CEL_OK;
  DeviceMemory staged = std::move(array);
  if (CelStatus status = device.allocate(bytes, array))
    return status;
  return device.upload(array.get(), staged.get(), bytes);
}

CelStatus cel::runtime::loadData(const char *path, Instance &instance,
                                 LoadedData &loaded) {
  std::ifstream in(path, std::ios::binary);
  auto refuse = [&](const std::string &problem) {
    return fail(CEL_INVALID_ARGUMENT, path + (": " + problem));
  };
  auto refuseContents = [&](const std::string &problem) {
    return refuse(in.good() ? problem : "the file is truncated");
  };
  if (!in)
    return refuse(std::generic_category().message(errno));
  if (std::string magic(8, '\0');
      !in.read(magic.data(), 8) || magic != "CELDATA1")
    return refuse("expected a .data file written by export");

  std::map<std::string, CelField> fields;
  for (size_t i = 0; i < instance.getRows(Role::Parameter).size(); ++i)
    if (CelField field;
        !celProgramGetField(&instance.program, CEL_PARAMETER, i, &field))
      fields[field.name] = field;

  LoadedData arrays;
  for (int64_t count = readInteger(in); count > 0 && in.good(); --count) {
    std::string name;
    std::getline(in, name, '\0');
    if (!fields.contains(name))
      return refuseContents("the program has no parameter '" +
                            name.substr(0, 256) + "'");
    const CelField &field = fields[name];
    if (!readSameType(in, field))
      return refuseContents("parameter '" + name +
                            "' has another type or shape in the program");
    if (CelStatus status = checkFits(field.bytes, "parameter '" + name + "'"))
      return status;
    if (CelStatus status =
            readArray(in, field.bytes, instance.device, arrays[name]))
      return status;
  }
  if (!in.good() || in.peek() != EOF)
    return refuseContents("the file goes on after its last parameter");

  for (int64_t row : instance.getRows(Role::Parameter)) {
    const Buffer &buffer = instance.program.buffers[row];
    if (auto array = arrays.find(instance.program.strings + buffer.label);
        array != arrays.end() &&
        instance.checkParameter(row, array->second.get(), buffer.bytes))
      return refuse(celLastError());
  }
  for (auto &[name, array] : arrays) {
    if (CelStatus status = instance.bind(name, array.get(), fields[name].bytes))
      return status;
    loaded[name] = std::move(array);
  }
  return CEL_OK;
}
