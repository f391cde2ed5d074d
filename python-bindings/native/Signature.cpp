//===- Signature.cpp - Arguments as 64-bit words --------------------------===//

#include "Signature.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

using namespace cel::python;

static bool isSmall(int64_t x) { return x >= -INT32_MAX && x <= INT32_MAX; }

static PyTypeObject *getNumpyType(const char *name) {
  nb::object type = nb::module_::import_("numpy").attr(name);
  return reinterpret_cast<PyTypeObject *>(type.release().ptr());
}

/// NumPy's letter for a format of the buffer protocol, or 0.
static char getKind(std::string_view format) {
  // Readers of files mark the byte order even if it is the machine's.
  constexpr char native =
      std::endian::native == std::endian::little ? '<' : '>';
  if (format.starts_with(native) || format.starts_with('='))
    format.remove_prefix(1);
  if (format == "Zf" || format == "Zd")
    return 'c';
  size_t at = std::string_view("?bhilqBHILQfd").find(format);
  return format.size() == 1 && at != format.npos ? "biiiiiuuuuuff"[at] : 0;
}

template <typename T> static T read(const void *data, int64_t position = 0) {
  T value;
  std::memcpy(&value, static_cast<const T *>(data) + position, sizeof value);
  return value;
}

Signature::~Signature() {
  for (Py_buffer &view : views)
    PyBuffer_Release(&view);
}

void Signature::addTag(char letter, char kind, int64_t size, int64_t rank,
                       int flags) {
  words.push_back(letter | kind << 8 | size << 16 | rank << 24 |
                  int64_t(flags) << 32);
}

bool Signature::addBuffer(PyObject *value, bool isArray) {
  Py_buffer &view = views.emplace_back();
  if (PyObject_GetBuffer(value, &view, PyBUF_RECORDS_RO)) {
    PyErr_Clear();
    views.pop_back();
    return false;
  }
  char kind = getKind(view.format);
  int64_t parts = kind == 'c' ? 2 : 1, unit = view.itemsize / parts;
  if (!kind || (!isArray && view.ndim))
    return false;
  if (!isArray && (kind == 'f' || kind == 'c')) {
    addTag('s', kind, view.itemsize, 0, 0);
    for (int64_t part = 0; part < parts; ++part)
      words.push_back(
          std::bit_cast<int64_t>(unit == 4 ? read<float>(view.buf, part)
                                           : read<double>(view.buf, part)));
    return true;
  }
  if (!isArray) {
    int64_t bits = 0, unused = kind == 'i' ? 64 - 8 * unit : 0;
    std::memcpy(&bits, view.buf, unit);
    bits = bits << unused >> unused;
    addTag('s', kind, unit, 0, isSmall(bits) ? Small : 0);
    words.push_back(bits);
    return true;
  }

  auto address = reinterpret_cast<intptr_t>(view.buf);
  Array array{words.size(), address,       address + view.itemsize,
              unit,         arrays.size(), &view};
  bool small = true, tangled = false;
  for (int axis = 0; axis < view.ndim; ++axis) {
    int64_t size = view.shape[axis], stride = view.strides[axis];
    if (stride & (unit - 1))
      return false;
    small &= isSmall(size);
    (stride < 0 ? array.begin : array.end) += (size - 1) * stride;
    // Each axis must step over all those with shorter strides.
    int64_t span = view.itemsize;
    for (int other = 0; other < view.ndim; ++other)
      if (int64_t step = std::abs(view.strides[other]);
          other != axis && step <= std::abs(stride))
        span += (view.shape[other] - 1) * step;
    tangled |= size > 1 && std::abs(stride) < span;
  }
  if (view.len == 0)
    array.begin = array.end = 0;
  arrays.push_back(array);
  addTag('a', kind, view.itemsize, view.ndim,
         (small ? Small : 0) | (view.readonly ? ReadOnly : 0));
  words.insert(words.end(), {address, tangled && view.len ? Tangled : 0, 0});
  words.insert(words.end(), view.shape, view.shape + view.ndim);
  for (int axis = 0; axis < view.ndim; ++axis)
    words.push_back(view.strides[axis] >> std::countr_zero(uint64_t(unit)));
  return true;
}

/// Whether this is NumPy's array, or a subclass that computes as it does.
static bool isPlainArray(PyTypeObject *type) {
  static PyTypeObject *ndarray = getNumpyType("ndarray"),
                      *memmap = getNumpyType("memmap");
  if (type == ndarray || type == memmap)
    return true;
  if (!PyType_IsSubtype(type, ndarray))
    return false;
  static constexpr std::string_view harmless[] = {
      "__array_finalize__", "__doc__",  "__init__",     "__new__", "__reduce__",
      "__reduce_ex__",      "__repr__", "__setstate__", "__str__"};
  nb::object inherited = nb::handle(ndarray).attr("__dict__");
  for (nb::handle base : nb::object(nb::handle(type).attr("__mro__"))) {
    if (base.is(nb::handle(ndarray)))
      break;
    if (base.is(nb::handle(memmap)))
      continue;
    for (nb::handle name : base.attr("__dict__"))
      if (PySequence_Contains(inherited.ptr(), name.ptr()) &&
          !std::ranges::count(harmless, nb::str(name).c_str()))
        return false;
  }
  return true;
}

void Signature::add(PyObject *value, int depth) {
  static PyTypeObject *generic = getNumpyType("generic");
  PyTypeObject *type = Py_TYPE(value);
  auto addDouble = [&](double x) {
    words.push_back(std::bit_cast<int64_t>(x));
  };
  if (type == &PyLong_Type || type == &PyBool_Type) {
    int overflow = 0;
    int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow) {
      addTag('s', type == &PyBool_Type ? 'b' : 'i', 0, 0,
             isSmall(number) ? Small : 0);
      return words.push_back(number);
    }
    uint64_t bits = PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred()) {
      addTag('s', 'u', 0, 0, 0);
      return words.push_back(int64_t(bits));
    }
    PyErr_Clear();
  } else if (type == &PyFloat_Type) {
    addTag('s', 'f', 0, 0, 0);
    return addDouble(PyFloat_AsDouble(value));
  } else if (type == &PyComplex_Type) {
    addTag('s', 'c', 0, 0, 0);
    addDouble(PyComplex_RealAsDouble(value));
    return addDouble(PyComplex_ImagAsDouble(value));
  } else if (type == &PyTuple_Type && depth < 3 && PyTuple_Size(value) < 64) {
    addTag('t', 0, 0, PyTuple_Size(value), 0);
    for (nb::handle item : nb::borrow<nb::tuple>(value))
      add(item.ptr(), depth + 1);
    return;
  } else if (bool isArray = isPlainArray(type);
             (isArray || PyType_IsSubtype(type, generic)) &&
             addBuffer(value, isArray)) {
    return;
  }
  addTag('o', 0, 0, 0, 0);
  words.insert(words.end(), {reinterpret_cast<intptr_t>(type),
                             reinterpret_cast<intptr_t>(value)});
}

Py_buffer &Signature::getArray(size_t tag) const {
  return *std::ranges::find(arrays, tag, &Array::tag)->view;
}

void Signature::findGroups() {
  for (Array &later : arrays)
    for (Array *earlier = arrays.data(); earlier != &later; ++earlier) {
      if (std::max(earlier->begin, later.begin) >=
          std::min(earlier->end, later.end))
        continue;
      auto [kept, merged] = std::minmax({earlier->group, later.group});
      for (Array &array : arrays)
        array.group = array.group == merged ? kept : array.group;
    }
  for (const Array &array : arrays) {
    size_t firstTag = arrays[array.group].tag;
    int64_t *own = &words[array.tag], *first = &words[firstTag];
    int64_t rank = own[0] >> 24 & 255, bytes = own[1] - first[1];
    bool same = !bytes && uint32_t(own[0]) == uint32_t(first[0]) &&
                std::equal(own + 4, own + 4 + 2 * rank, first + 4);
    own[2] |= int64_t(4 * firstTag) | (same ? 0 : Tangled) |
              (bytes && bytes % array.unit ? Misaligned : 0);
    own[3] = bytes ? bytes / array.unit : 0;
  }
}
