//===- Header.cpp - A C header for a program ------------------------------===//

#include "cel/Target/Program.h"
#include "cel/Export/Export.h"
#include "cel/Runtime/Program.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cstring>

using namespace mlir;
using namespace mlir::cel;
namespace runtime = ::cel::runtime;

namespace {
struct Field {
  StringRef label;
  StringRef type;
  SmallVector<int64_t> shape;
  int64_t bytes;
};
} // namespace

/// By `runtime::Role` and by `runtime::ElementType`.
static constexpr StringLiteral roles[] = {"VARIABLE", "PARAMETER", "RESULT"};
static constexpr StringLiteral types[] = {"",    "BOOL", "F32", "F64",
                                          "C64", "C128", "I32", "I64"};

template <typename Attr> static Attr getTable(ModuleOp module, StringRef name) {
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
  return global ? dyn_cast_if_present<Attr>(global.getValueOrNull()) : Attr();
}

static SmallVector<int64_t> getIntegers(ModuleOp module, StringRef name) {
  auto table = getTable<DenseIntElementsAttr>(module, name);
  if (!table || !table.getElementType().isInteger(64))
    return {};
  return llvm::to_vector(table.getValues<int64_t>());
}

/// Reads the descriptor itself, so the header agrees with the object.
static FailureOr<SmallVector<Field>> readFields(ModuleOp module,
                                                runtime::Role role) {
  constexpr size_t width = sizeof(runtime::Buffer) / sizeof(int64_t);
  SmallVector<int64_t> rows = getIntegers(module, "cel.buffers");
  SmallVector<int64_t> integers = getIntegers(module, "cel.integers");
  auto strings = getTable<StringAttr>(module, "cel.strings");
  if (!strings || rows.size() % width != 0)
    return failure();

  SmallVector<Field> fields;
  for (size_t at = 0; at < rows.size(); at += width) {
    runtime::Buffer buffer;
    std::memcpy(&buffer, &rows[at], sizeof buffer);
    if (buffer.role != role)
      continue;
    auto type = static_cast<size_t>(buffer.type);
    if (type >= std::size(types) || buffer.shape < 0 || buffer.rank < 0 ||
        buffer.rank > std::ssize(integers) - buffer.shape)
      return failure();
    fields.push_back(
        {strings.getValue().substr(buffer.label).split('\0').first, types[type],
         llvm::to_vector(ArrayRef(integers).slice(buffer.shape, buffer.rank)),
         buffer.bytes});
  }
  return fields;
}

/// Octal escapes keep a name from ending the string or spelling a trigraph.
static void printString(raw_ostream &os, StringRef text) {
  os << '"';
  for (unsigned char c : text)
    if (llvm::isAlnum(c) || StringRef("_ -.").contains(c))
      os << c;
    else
      os << llvm::format("\\%03o", c);
  os << '"';
}

static void printField(raw_ostream &os, const Twine &macro, const Field &field,
                       size_t index) {
  auto define = [&](StringRef suffix) -> raw_ostream & {
    return os << "#define " << macro << '_' << suffix << ' ';
  };
  define("INDEX") << index << '\n';
  printString(define("NAME"), field.label);
  os << '\n';
  if (!field.type.empty())
    define("TYPE") << "CEL_" << field.type << '\n';
  define("RANK") << field.shape.size() << '\n';
  for (auto [axis, extent] : llvm::enumerate(field.shape))
    define("EXTENT" + std::to_string(axis)) << extent << '\n';
  define("BYTES") << field.bytes << '\n';
}

LogicalResult mlir::cel::translateToCHeader(ModuleOp module, raw_ostream &os) {
  LLVM::GlobalOp program = findProgram(module);
  if (!program || !isIdentifier(program.getName()))
    return emitError(module.getLoc(), "the module holds no CEL program");
  std::string prefix =
      program.getName().drop_back(programSuffix.size()).upper();

  os << "/* Written by CEL. An objective's results are its value, and then "
        "the\n"
        "   gradient in each variable. */\n\n"
     << "#ifndef " << prefix << "_PROGRAM_H\n"
     << "#define " << prefix << "_PROGRAM_H\n\n"
     << "#include \"cel-c/Runtime.h\"\n\n"
     << "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
     << "extern const CelProgram " << program.getName() << ";\n\n"
     << "#ifdef __cplusplus\n}\n#endif\n";
  for (auto [number, role] : llvm::enumerate(roles)) {
    auto kind = static_cast<runtime::Role>(number);
    FailureOr<SmallVector<Field>> fields = readFields(module, kind);
    if (failed(fields))
      return emitError(program.getLoc(), "the program's tables are malformed");
    os << "\n#define " << prefix << "_NUM_" << role << "S " << fields->size()
       << '\n';
    for (auto [index, field] : llvm::enumerate(*fields)) {
      bool named = kind != runtime::Role::Result && isIdentifier(field.label);
      std::string key = named ? field.label.str() : std::to_string(index);
      printField(os << '\n', prefix + "_" + role + "_" + key, field, index);
    }
  }
  os << "\n#endif\n";
  return success();
}
