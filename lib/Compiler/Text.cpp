//===- Text.cpp - Looks at MLIR text without parsing it -------------------===//

#include "Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

/// Removes a string, a comment, a word, a number, an arrow or one character
/// from `text`.
static StringRef takeToken(StringRef &text) {
  auto inWord = [](char c) {
    return llvm::isAlnum(c) || StringRef("_.$").contains(c);
  };
  size_t size = 1;
  if (text[0] == '"') {
    while (size < text.size() && text[size] != '"')
      size += text[size] == '\\' ? 2 : 1;
    ++size;
  } else if (text.starts_with("//")) {
    size = text.find_first_of("\r\n");
  } else if (text.starts_with("->")) {
    size = 2;
  } else if (text[0] == '#' || text[0] == '!') {
    size = text.find_if_not([&](char c) { return inWord(c) || c == '-'; }, 1);
  } else if (llvm::isDigit(text[0])) {
    size = text.starts_with("0x") ? text.find_if_not(llvm::isHexDigit, 2)
                                  : text.find_if_not(llvm::isDigit);
  } else if (inWord(text[0])) {
    size = text.find_if_not(inWord);
  }
  StringRef token = text.take_front(size);
  text = text.drop_front(token.size());
  return token;
}

// The parser recurses on brackets and on the operators of an affine expression,
// and later walks recurse through aliases as well.
size_t cel::findDeepNesting(StringRef text, int limit) {
  // Each open bracket's partner, and the depth just outside it.
  SmallVector<std::pair<char, int>> open;
  llvm::StringMap<int> aliasDepths;
  StringRef defining, lastAlias;
  int depth = 0, deepest = 0;
  for (StringRef rest = text; !rest.empty();) {
    StringRef token = takeToken(rest);
    char c = token[0];
    int inAlias = 0;
    if (size_t kind = StringRef("([{<").find(c); kind != StringRef::npos) {
      open.emplace_back(")]}>"[kind], depth++);
    } else if (c == '#' || c == '!') {
      lastAlias = token;
      inAlias = aliasDepths.lookup(token);
    } else if (open.empty()) {
      if (c == '=' && !lastAlias.empty()) {
        aliasDepths[defining] = std::exchange(deepest, 0);
        defining = std::exchange(lastAlias, "");
      }
    } else if (c == open.back().first) {
      depth = open.pop_back_val().second;
    } else if (c == ',' || c == '=' || c == ':') {
      depth = open.back().second + 1;
    } else if (token == "-" || c == '+' || c == '*' ||
               llvm::is_contained({"mod", "floordiv", "ceildiv"}, token)) {
      ++depth;
    }
    deepest = std::max(deepest, depth + inAlias);
    if (deepest > limit)
      return token.data() - text.data();
  }
  return StringRef::npos;
}

std::string cel::dropFilePositions(StringRef text) {
  std::string kept;
  while (!text.empty()) {
    StringRef token = takeToken(text);
    StringRef rest = text;
    unsigned number;
    auto takeNumber = [&] {
      return rest.consume_front(":") && !rest.consumeInteger(10, number);
    };
    if (token[0] == '"' && takeNumber() && takeNumber()) {
      kept += "\"\":0:0";
      text = rest;
    } else {
      kept += token;
    }
  }
  return kept;
}
