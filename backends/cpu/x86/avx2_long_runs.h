#pragma once

#include "backends/cpu/checked_kernels.h"
#include "backends/cpu/x86/avx2_vectors.h"

namespace kvant::core::cpu {

// Gives the sums of a tile of `CheckedRows` in runs of four or eight steps, without their starts.
// A short last run is read on to an even number of steps.
//
// The 16-bit sums take 12 registers, so the 32-bit ones wait in memory. It is assembly because
// compilers, with no register to spare, copy the sums about and lose a fifth of the speed.
template <class V, bool Signed, int Height, int Width>
// NOLINTNEXTLINE(readability-function-size): the assembler's macros must be in the same statement
KVANT_FUNCTOR void sum_long_runs(typename V::I32 (&sums)[Height][Width], const CheckedRows& rows,
                                 Count row, const std::byte* weights) {
  static_assert(Height <= 6 && Width <= 2);
  static constexpr __m256i ones = {0x1000100010001, 0x1000100010001, 0x1000100010001,
                                   0x1000100010001};
  // Of the first three rows and of the others.
  const std::byte* upper = rows.terms + row * rows.pitch;
  const std::byte* lower = Height > 3 ? upper + 3 * rows.pitch : upper;
  const Count all_steps = rows.depth / 4;
  const Count run_steps = Count{1} << rows.level;
  const Count to_corrections = rows.corrections - rows.terms;
  Count steps_left = all_steps;
  Count scratch = 0;
  __m256i earlier[12];
  typename V::I32 s[6][2];
  asm(R"(
  .macro splat_row step, base, r
    .if \r == 0
      vpbroadcastd 4*\step(\base), %%ymm14
    .else
      vpbroadcastd 4*\step(\base,%[pitch],\r), %%ymm14
    .endif
  .endm
  .macro multiply columns, pairs
    .if %c[is_signed]
      vpmaddubsw %%ymm14, \columns, \pairs
    .else
      vpmaddubsw \columns, %%ymm14, \pairs
    .endif
  .endm
  .macro add_step step, base, r, columns, sum, slot
    .if (\slot & 1) == 0
      splat_row \step, \base, \r
    .endif
    .if \step == 0
      multiply \columns, \sum
    .else
      multiply \columns, %%ymm15
      vpaddw %%ymm15, \sum, \sum
    .endif
  .endm
  .macro correct step, base, r, columns, sum, slot
    .if (\slot & 1) == 0
      .if \r == 0
        mov %[to_corrections], %[scratch]
        add \base, %[scratch]
      .endif
      splat_row 0, %[scratch], \r
    .endif
    vpsubw %%ymm14, \sum, \sum
  .endm
  .macro widen step, base, r, columns, sum, slot
    vpmaddwd %%ymm15, \sum, \sum
  .endm
  .macro add_earlier step, base, r, columns, sum, slot
    vpaddd 32*\slot(%[earlier]), \sum, \sum
  .endm
  .macro keep step, base, r, columns, sum, slot
    vmovdqa \sum, 32*\slot(%[earlier])
  .endm
  .macro for_row action, step, base, r, first, second, slot
    .if \slot < 2*%c[height]
      \action \step, \base, \r, %%ymm12, \first, \slot
      .if %c[width] == 2
        \action \step, \base, \r, %%ymm13, \second, (\slot+1)
      .endif
    .endif
  .endm
  .macro for_tile action, step=0
    for_row \action, \step, %[upper], 0, %0, %1, 0
    for_row \action, \step, %[upper], 1, %2, %3, 2
    for_row \action, \step, %[upper], 2, %4, %5, 4
    for_row \action, \step, %[lower], 0, %6, %7, 6
    for_row \action, \step, %[lower], 1, %8, %9, 8
    for_row \action, \step, %[lower], 2, %10, %11, 10
  .endm

    jmp 2f
  1:
    for_tile keep
    mov %[run_steps], %[scratch]
    lea (%[upper],%[scratch],4), %[upper]
    lea (%[lower],%[scratch],4), %[lower]
    shl $(4+%c[width]), %[scratch]
    add %[scratch], %[weights]
  2:
  .irp at, 0, 1, 2, 3, 4, 5, 6, 7
    .if (\at > 0) && ((\at & 1) == 0)
      cmp $(\at), %[scratch]
      jle 3f
    .endif
    .if %c[height] == 1
      prefetcht0 768+32*%c[width]*\at(%[weights])
    .endif
    vmovdqu 32*%c[width]*\at(%[weights]), %%ymm12
    .if %c[width] == 2
      vmovdqu 64*\at+32(%[weights]), %%ymm13
    .endif
    for_tile add_step, \at
    .if \at == 0
      .if %c[is_signed]
        for_tile correct
      .endif
      mov %[run_steps], %[scratch]
      cmp %[steps_left], %[scratch]
      cmovg %[steps_left], %[scratch]
    .endif
  .endr
  3:
    vmovdqa %[ones], %%ymm15
    for_tile widen
    cmp %[all_steps], %[steps_left]
    je 4f
    for_tile add_earlier
  4:
    sub %[run_steps], %[steps_left]
    jg 1b

  .irp name, splat_row, multiply, add_step, correct, widen, add_earlier, keep, for_row, for_tile
    .purgem \name
  .endr)"
      : "=&x"(s[0][0]), "=&x"(s[0][1]), "=&x"(s[1][0]), "=&x"(s[1][1]), "=&x"(s[2][0]),
        "=&x"(s[2][1]), "=&x"(s[3][0]), "=&x"(s[3][1]), "=&x"(s[4][0]), "=&x"(s[4][1]),
        "=&x"(s[5][0]), "=&x"(s[5][1]), [upper] "+&r"(upper), [lower] "+&r"(lower),
        [weights] "+&r"(weights), [steps_left] "+&r"(steps_left), [scratch] "=&r"(scratch)
      : [pitch] "r"(rows.pitch), [earlier] "r"(earlier), [run_steps] "rm"(run_steps),
        [all_steps] "rm"(all_steps), [to_corrections] "rm"(to_corrections), [ones] "m"(ones),
        [height] "i"(Height), [width] "i"(Width), [is_signed] "i"(int{Signed})
      : "xmm12", "xmm13", "xmm14", "xmm15", "memory", "cc");
  KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] = s[r][v];
  }
}

}  // namespace kvant::core::cpu
