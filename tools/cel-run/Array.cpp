//===- Array.cpp - The arrays that cel-run reads and prints ---------------===//

#include "Array.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DataExtractor.h"

#include <array>
#include <charconv>
#include <complex>
#include <cstring>

using namespace llvm;
using cel::Array;

/// Calls `visit` with a zero of the element type, and NumPy's name for it.
template <typename Visitor> static auto dispatch(CelType type, Visitor visit) {
  switch (type) {
  case CEL_BOOL:
    return visit(uint8_t(), "|b1");
  case CEL_F32:
    return visit(float(), "<f4");
  case CEL_F64:
    return visit(double(), "<f8");
  case CEL_C64:
    return visit(std::complex<float>(), "<c8");
  case CEL_C128:
    return visit(std::complex<double>(), "<c16");
  case CEL_I32:
    return visit(int32_t(), "<i4");
  case CEL_I64:
    return visit(int64_t(), "<i8");
  }
  llvm_unreachable("the verifier allows no other type");
}

template <typename T> static bool consume(StringRef &text, T &value) {
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  text = text.drop_front(end - text.begin());
  return error == std::errc() && (!std::is_same_v<T, uint8_t> || value <= 1);
}

template <typename T>
static bool consume(StringRef &text, std::complex<T> &value) {
  T real = 0, imaginary = 0;
  if (!consume(text, real))
    return false;
  if ((text.consume_front("+") || text.starts_with("-")) &&
      !(consume(text, imaginary) && text.consume_front("j")))
    return false;
  value = {real, imaginary};
  return true;
}

/// The shortest text that reads back as the same number.
template <typename T> static std::string format(T value) {
  std::array<char, 32> text;
  return {text.begin(), std::to_chars(text.begin(), text.end(), value).ptr};
}

template <typename T> static std::string format(std::complex<T> value) {
  return format(value.real()) + (std::signbit(value.imag()) ? "" : "+") +
         format(value.imag()) + "j";
}

Expected<Array> Array::create(const CelField &field) {
  Array array;
  array.field = field;
  array.memory = WritableMemoryBuffer::getNewMemBuffer(field.bytes);
  if (!array.memory)
    return createStringError("cannot allocate " + Twine(field.bytes) +
                             " bytes for '" + field.name + "'");
  return array;
}

Error Array::readFile(StringRef path) {
  auto file = MemoryBuffer::getFile(path);
  if (!file)
    return createFileError(path, file.getError());
  StringRef contents = (*file)->getBuffer();
  if (!contents.consume_front("\x93NUMPY") || contents.size() < 6)
    return createStringError("'" + path + "' is not a .npy file");
  DataExtractor reader(contents, /*IsLittleEndian=*/true, 8);
  uint64_t at = 2;
  uint64_t headerSize = reader.getUnsigned(&at, contents[0] == 1 ? 2 : 4);
  StringRef header = reader.getBytes(&at, headerSize);

  // NumPy always writes its header in this form.
  std::string expected;
  raw_string_ostream os(expected);
  os << "{'descr': '"
     << dispatch(field.type, [](auto, const char *name) { return name; })
     << "', 'fortran_order': False, 'shape': (";
  interleaveComma(ArrayRef(field.shape, field.rank), os);
  os << (field.rank == 1 ? ",), }" : "), }");
  if (header.rtrim() != expected)
    return createStringError("'" + path + "' holds " + header.rtrim() +
                             ", but '" + field.name + "' is " + expected);
  StringRef elements = contents.substr(at);
  if (int64_t(elements.size()) != field.bytes)
    return createStringError("'" + path + "' has " + Twine(elements.size()) +
                             " bytes of data; expected " + Twine(field.bytes));
  std::memcpy(data(), elements.data(), elements.size());
  return Error::success();
}

Error Array::read(StringRef source) {
  if (source.ends_with(".npy"))
    return readFile(source);
  SmallVector<StringRef> numbers;
  source.split(numbers, ',');
  return dispatch(field.type, [&]<typename T>(T value, const char *) -> Error {
    size_t count = field.bytes / sizeof(T);
    if (numbers.size() != 1 && numbers.size() != count)
      return createStringError("'" + Twine(field.name) + "' has " +
                               Twine(count) + " elements, but " +
                               Twine(numbers.size()) + " were given");
    for (size_t i = 0; i < count; ++i) {
      if (i < numbers.size())
        if (StringRef rest = numbers[i].trim();
            !consume(rest, value) || !rest.empty())
          return createStringError("'" + numbers[i] + "' cannot be an " +
                                   "element of '" + field.name + "'");
      reinterpret_cast<T *>(data())[i] = value;
    }
    return Error::success();
  });
}

void Array::print(raw_ostream &os) const {
  os << (field.rank ? "[" : "");
  dispatch(field.type, [&]<typename T>(T, const char *) {
    interleaveComma(
        ArrayRef(reinterpret_cast<T *>(data()), field.bytes / sizeof(T)), os,
        [&](T value) { os << format(value); });
  });
  os << (field.rank ? "]\n" : "\n");
}
