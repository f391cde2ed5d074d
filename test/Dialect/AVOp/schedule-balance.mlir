// RUN: cel-opt %s --avop-schedule="cores=4 depth=2" | FileCheck %s

// Short loops spread over idle cores, and a loop that needs one follows it.
// CHECK-LABEL: @short cores 4 depth 2
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @f [] core 1
// CHECK-NEXT: @g [] core 2
// CHECK-NEXT: @g [] core 3
// CHECK-NEXT: @h [] core 2
// CHECK-NEXT: @h [] core 3
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @f [] core 1
// CHECK-NEXT: }
avop.buffer @t temporary bytes 256 at 0
func.func private @f()
func.func private @g()
func.func private @h()
avop.stream @short {
  avop.run @f [] [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.run @f [] [#avop.box<write @t at 8 sizes [8] strides [1]>]
  avop.run @g [] [#avop.box<write @t at 16 sizes [8] strides [1]>]
  avop.run @g [] [#avop.box<write @t at 24 sizes [8] strides [1]>]
  avop.run @h [] [#avop.box<read @t at 16 sizes [8] strides [1]>]
  avop.run @h [] [#avop.box<read @t at 24 sizes [8] strides [1]>]
  avop.run @f [] [#avop.box<write @t at 32 sizes [8] strides [1]>]
  avop.run @f [] [#avop.box<write @t at 40 sizes [8] strides [1]>]
}
