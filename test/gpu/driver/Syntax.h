//===- Syntax.h - PTX's tokens, types and mnemonics -------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_SYNTAX_H
#define CEL_TEST_GPU_DRIVER_SYNTAX_H

#include "Memory.h"

#include <optional>
#include <string_view>
#include <vector>

namespace standin {

/// A cursor over the tokens of a module.
class Tokens {
public:
  explicit Tokens(std::string_view text);

  bool atEnd() const { return position == tokens.size(); }
  std::string_view peek() const { return atEnd() ? "" : tokens[position].text; }
  std::string_view next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  bool atNumber() const;
  /// Reads an integer, or the bits of a floating-point literal.
  Word number();
  /// The line of the token that was read last.
  uint32_t line() const;

  size_t position = 0;

private:
  struct Token {
    std::string_view text;
    uint32_t line;
  };
  std::vector<Token> tokens;
};

/// Fails the load of a module.
[[noreturn]] void refuse(std::string_view what, std::string_view name);

struct Type {
  /// The first letter of the type's name: b, u, s, f or p.
  char kind;
  unsigned bits;

  static std::optional<Type> parse(std::string_view name);
};

/// An instruction's name, such as `ld.global.f32`. Decoding takes the parts
/// that it knows, and refuses the instruction if any remains.
class Mnemonic {
public:
  explicit Mnemonic(std::string_view text);

  bool take(std::string_view modifier);
  /// Takes the last part, which must be a type.
  Type takeType();
  Space takeSpace();
  void finish() const;
  [[noreturn]] void refuse() const;

  std::string_view text, op;

private:
  std::vector<std::string_view> modifiers;
};

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_SYNTAX_H
