//===- Signature.h - Arguments as 64-bit words ------------------*- C++ -*-===//
//
// Each value is a tag and then:
//
//   's' a number   its bits as an int64 or a double, and a second if complex
//   'a' an array   address, sharing, offset, then each size and each stride
//   't' a tuple    its items
//   'o' all else   the addresses of its type and of itself
//
// From the lowest byte, a tag holds that letter, NumPy's kind, the item size (0
// for Python's own numbers), the rank or length, and `Flag`s. Offsets and
// strides count real numbers. Arrays that overlap form a group: `sharing` is
// four times the position of its first array's tag plus `Sharing`, and `offset`
// is from that array.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_SIGNATURE_H
#define CEL_PYTHON_BINDINGS_NATIVE_SIGNATURE_H

#include "Native.h"

#include <deque>
#include <vector>

namespace cel::python {

class Signature {
public:
  enum Flag : uint8_t { Small = 1, ReadOnly = 2 };
  enum Sharing : uint8_t { Tangled = 1, Misaligned = 2 };

  Signature() { words.reserve(96); }
  ~Signature();
  Signature(const Signature &) = delete;
  Signature &operator=(const Signature &) = delete;

  /// Keeps an array's memory where it is, for as long as this lives.
  void add(PyObject *value, int depth = 0);
  void findGroups();
  /// The array whose tag is at this position.
  Py_buffer &getArray(size_t tag) const;

  std::vector<int64_t> words;

private:
  struct Array {
    size_t tag;
    intptr_t begin, end;
    int64_t unit;
    size_t group;
    Py_buffer *view;
  };
  bool addBuffer(PyObject *value, bool isArray);
  void addTag(char letter, char kind, int64_t size, int64_t rank, int flags);

  std::deque<Py_buffer> views;
  std::vector<Array> arrays;
};

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_SIGNATURE_H
