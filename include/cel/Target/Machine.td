//===- Machine.td - The machine that code is planned for ---*- tablegen -*-===//

#ifndef CEL_TARGET_MACHINE_TD
#define CEL_TARGET_MACHINE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Target_Dialect : Dialect {
  let name = "target";
  let cppNamespace = "::mlir::target";
  let summary = "What the passes know of the machine";
  let description = [{
    The module attribute `target.machine` is the one source of lanes, registers,
    cache sizes and costs. `--cel-set-target` adds it unless it is there, and a
    pass that finds none takes the defaults below.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Target_Number<string default, string text>
    : DefaultValuedParameter<"int64_t", default, text>;

def Target_CostsAttr : AttrDef<Target_Dialect, "Costs"> {
  let mnemonic = "costs";
  let summary = "Costs for each real element, in simple arithmetic instructions";
  let description = "They only rank alternatives. Each is from 0 to 2^20.";
  let parameters = (ins
      Target_Number<"12", "a quotient or a square root">:$divide,
      Target_Number<"20", "the magnitude of a complex number">:$magnitude,
      Target_Number<"40", "an elementary function">:$function,
      Target_Number<"24", "a load or store of lanes that lie apart">:$gather,
      Target_Number<"4", "separating interleaved channels">:$shuffle,
      Target_Number<"32", "a transposition through memory">:$transpose,
      Target_Number<"3", "storing a field that stays in the cache">:$store,
      Target_Number<"8", "storing a field that does not">:$spill);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Target_MachineAttr : AttrDef<Target_Dialect, "Machine"> {
  let mnemonic = "machine";
  let summary = "Lanes, registers, caches, costs and vector math";
  let description = [{
    Example: `#target.machine<vector_bits = 256, vector_registers = 16,
    cache_bytes = 524288, costs = <gather = 12>>`
  }];
  let parameters = (ins
      Target_Number<"512", "bits in a SIMD register">:$vector_bits,
      Target_Number<"32", "SIMD registers">:$vector_registers,
      Target_Number<"512", "bits in the widest call of `libmvec`; 0 for none">
          :$math_bits,
      Target_Number<"1048576", "one core's own cache">:$cache_bytes,
      Target_Number<"33554432", "what a process can count on of the shared one">
          :$shared_cache_bytes,
      Target_Number<"64", "a cache line">:$line_bytes,
      Target_Number<"1", "divides the planner's size thresholds, for tests">
          :$scale,
      Target_Number<"0", "the shared memory of a GPU's block; 0 for a CPU">
          :$block_bytes,
      DefaultValuedParameter<"CostsAttr", "getDefaultCosts($_ctxt)">:$costs);
  let extraClassDeclaration = [{
    bool isDevice() const { return getBlockBytes() > 0; }
  }];
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // CEL_TARGET_MACHINE_TD
