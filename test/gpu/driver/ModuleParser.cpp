//===- ModuleParser.cpp - Reads a module of PTX ---------------------------===//

#include "Declarations.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace standin;
using std::string_view;

Word standin::place(const Variable &variable, Word &used) {
  Word offset = (used + variable.alignment - 1) & -variable.alignment;
  used = offset + variable.size;
  return offset;
}

Variable standin::parseVariable(Tokens &tokens) {
  Variable variable;
  while (tokens.peek().starts_with('.')) {
    string_view word = tokens.next();
    if (word == ".align")
      variable.alignment = tokens.number();
    else if (auto type = Type::parse(word))
      variable.size = variable.elementSize = type->bits / 8;
    else if (word != ".ptr" && word != ".global")
      refuse("unsupported attribute", word);
  }
  variable.alignment = std::max(variable.alignment, variable.elementSize);
  variable.name = tokens.next();
  if (tokens.accept("[")) {
    variable.size *= tokens.atNumber() ? tokens.number() : 0;
    tokens.expect("]");
  }
  return variable;
}

/// Reads a variable's initial value, whose missing elements are zero.
static std::vector<char> parseContents(Tokens &tokens,
                                       const Variable &variable) {
  std::vector<char> bytes(variable.size);
  if (tokens.accept("=")) {
    bool isList = tokens.accept("{");
    Word offset = 0;
    do {
      Word value = tokens.number();
      if (offset >= bytes.size())
        refuse("too many values for", variable.name);
      std::memcpy(&bytes[offset], &value, variable.elementSize);
      offset += variable.elementSize;
    } while (tokens.accept(","));
    if (isList)
      tokens.expect("}");
  }
  tokens.expect(";");
  return bytes;
}

static std::vector<Variable> parseParameters(Tokens &tokens) {
  std::vector<Variable> parameters;
  if (tokens.accept("("))
    for (; !tokens.accept(")"); tokens.accept(",")) {
      tokens.expect(".param");
      parameters.push_back(parseVariable(tokens));
    }
  return parameters;
}

/// Skips the body. A declaration has none.
static Function parseFunction(Tokens &tokens) {
  Function function;
  function.results = parseParameters(tokens);
  function.name = tokens.next();
  function.parameters = parseParameters(tokens);
  while (tokens.peek().starts_with('.')) {
    string_view directive = tokens.next();
    Word product = 1;
    for (; tokens.atNumber(); tokens.accept(","))
      product *= tokens.number();
    if (directive == ".maxntid")
      function.maxThreads = product;
    else if (directive == ".reqntid")
      function.requiredThreads = product;
    else if (directive != ".minnctapersm" && directive != ".maxnreg" &&
             directive != ".noreturn")
      refuse("unsupported directive", directive);
  }
  if (tokens.accept(";"))
    return function;
  tokens.expect("{");
  function.body = tokens.position;
  for (int depth = 1; depth;) {
    string_view token = tokens.next();
    depth += (token == "{") - (token == "}");
  }
  return function;
}

static void parseHeader(Tokens &tokens, Module &module) {
  tokens.expect(".version");
  module.version =
      std::lround(10 * std::atof(std::string(tokens.next()).c_str()));
  tokens.expect(".target");
  string_view target = tokens.next();
  if (!target.starts_with("sm_"))
    refuse("unknown target", target);
  module.target = std::atoi(std::string(target.substr(3)).c_str());
  tokens.expect(".address_size");
  tokens.expect("64");
}

static void parseContentsOf(Tokens &tokens, Heap &heap, Module &module) {
  Declarations declarations;
  std::vector<Function> entries;
  std::vector<char> constants;
  while (!tokens.atEnd()) {
    string_view word = tokens.next();
    if (word == ".entry") {
      entries.push_back(parseFunction(tokens));
    } else if (word == ".func") {
      if (Function function = parseFunction(tokens); function.body)
        declarations.functions[function.name] = function;
    } else if (word == ".shared") {
      Variable variable = parseVariable(tokens);
      declarations.shared[variable.name] = variable;
      tokens.expect(";");
    } else if (word == ".global") {
      Variable variable = parseVariable(tokens);
      std::vector<char> bytes = parseContents(tokens, variable);
      Word address = module.globals.emplace_back(heap.allocate(bytes.size()));
      std::ranges::copy(bytes, heap.find(address)->overwrite(0, bytes.size()));
      declarations.addresses[variable.name] = address;
    } else if (word == ".const") {
      Variable variable = parseVariable(tokens);
      Word used = constants.size(), offset = place(variable, used);
      if (used > 64 << 10)
        refuse("over 64 KB of constant memory at", variable.name);
      constants.resize(used);
      std::ranges::copy(parseContents(tokens, variable),
                        constants.begin() + offset);
      declarations.addresses[variable.name] = originOf(Space::Const) + offset;
    } else if (word != ".visible" && word != ".weak" && word != ".extern") {
      refuse("unsupported directive", word);
    }
  }

  auto constMemory = std::make_shared<Region>(constants.size());
  std::ranges::copy(constants, constMemory->overwrite(0, constants.size()));
  for (const Function &entry : entries) {
    auto kernel = std::make_shared<Kernel>();
    kernel->constMemory = constMemory;
    parseKernel(tokens, declarations, entry, *kernel);
    if (!module.kernels.emplace(entry.name, kernel).second)
      refuse("a second definition of", entry.name);
  }
}

Module standin::parseModule(string_view ptx, Heap &heap) {
  Module module;
  Tokens tokens(ptx);
  try {
    parseHeader(tokens, module);
    parseContentsOf(tokens, heap, module);
  } catch (const Error &error) {
    fail(error.code,
         "line " + std::to_string(tokens.line()) + ": " + error.message);
  }
  return module;
}
