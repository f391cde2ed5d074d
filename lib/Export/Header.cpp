//===- Header.cpp - A C header for a program ------------------------------===//

#include "cel/Conversion/SolverChoice.h"
#include "cel/Export/Export.h"
#include "cel/Runtime/Program.h"
#include "cel/Target/Program.h"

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

/// Reads the descriptor itself, so the header agrees with the object. The names
/// of its tables start with `scope`.
static FailureOr<SmallVector<Field>>
readFields(ModuleOp module, const std::string &scope, runtime::Role role) {
  constexpr size_t width = sizeof(runtime::Buffer) / sizeof(int64_t);
  SmallVector<int64_t> rows = getIntegers(module, scope + "cel.buffers");
  SmallVector<int64_t> integers = getIntegers(module, scope + "cel.integers");
  auto strings = getTable<StringAttr>(module, scope + "cel.strings");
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

static void printDeclaration(raw_ostream &os, StringRef header, StringRef type,
                             const Twine &symbol) {
  std::string guard = StringRef(symbol.str()).upper() + "_H";
  os << "#ifndef " << guard << "\n#define " << guard << "\n\n"
     << "#include \"cel-c/" << header << "\"\n\n"
     << "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
     << "extern const " << type << ' ' << symbol << ";\n\n"
     << "#ifdef __cplusplus\n}\n#endif\n";
}

static LogicalResult printProgram(raw_ostream &os, ModuleOp module,
                                  LLVM::GlobalOp program,
                                  const std::string &scope) {
  if (!program || !isIdentifier(program.getName()) ||
      !program.getName().ends_with(programSuffix))
    return emitError(module.getLoc(), "the module holds no CEL program");
  std::string prefix =
      program.getName().drop_back(programSuffix.size()).upper();
  printDeclaration(os, "Runtime.h", "CelProgram", program.getName());
  for (auto [number, role] : llvm::enumerate(roles)) {
    auto kind = static_cast<runtime::Role>(number);
    FailureOr<SmallVector<Field>> fields = readFields(module, scope, kind);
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

static LogicalResult printSolver(raw_ostream &os, ModuleOp module,
                                 StringRef name) {
  FailureOr<SolverInfo> info = SolverInfo::read(module);
  if (failed(info))
    return failure();
  os << "\n/* For celSolverCreate. It runs the programs of this header. */\n\n";
  printDeclaration(os, "Solvers.h", "CelSolverPlan", name + solverSuffix);
  runtime::SolverChoice choice = getChoice(*info);
  os << '\n';
  for (auto [macro, value] : {std::pair("NUM_PROBLEMS", choice.numProblems),
                              {"QUADRATIC", choice.quadratic},
                              {"SEPARABLE", choice.separable}})
    os << "#define " << name.upper() << '_' << macro << ' ' << value << '\n';
  os << "\n#endif\n";

  for (auto [symbol, role] :
       llvm::drop_begin(llvm::zip(info->programs, solverPrograms)))
    if (symbol &&
        failed(printProgram(os << '\n', module,
                            module.lookupSymbol<LLVM::GlobalOp>(symbol),
                            role.str() + ".")))
      return failure();
  return success();
}

LogicalResult mlir::cel::translateToCHeader(ModuleOp module, raw_ostream &os) {
  os << "/* Written by CEL. An objective's results are its value, and then "
        "the\n"
        "   gradient in each variable. */\n\n";
  LLVM::GlobalOp program = findProgram(module);
  if (failed(printProgram(os, module, program, "")))
    return failure();
  if (!module->hasAttr(solverAttrName))
    return success();
  return printSolver(os, module,
                     program.getName().drop_back(programSuffix.size()));
}
