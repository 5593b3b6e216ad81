/* Static probes at the boundaries between stages, for perf and bpftrace: strait:NAME, with two
 * 64-bit arguments. A probe is one no-op, and an ELF note in SystemTap's format that says where
 * the no-op and the arguments are. */
#pragma once

#include <stdint.h>

/* clang-format off */
#define PROBE(name, first, second)                                                                 \
    __asm__ volatile(                                                                              \
        "1: nop\n"                                                                                 \
        ".pushsection .note.stapsdt, \"\", \"note\"\n"                                             \
        ".balign 4\n"                                                                              \
        ".4byte 8, 3f - 2f, 3\n"                                                                   \
        ".asciz \"stapsdt\"\n"                                                                     \
        "2: .8byte 1b, _.stapsdt.base, 0\n"                                                        \
        ".asciz \"strait\", \"" #name "\", \"-8@%0 -8@%1\"\n"                                      \
        "3: .balign 4\n"                                                                           \
        ".popsection\n"                                                                            \
        ".ifndef _.stapsdt.base\n"                                                                 \
        ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n"                \
        ".weak _.stapsdt.base\n"                                                                   \
        ".hidden _.stapsdt.base\n"                                                                 \
        "_.stapsdt.base: .space 1\n"                                                               \
        ".popsection\n"                                                                            \
        ".endif"                                                                                   \
        : : "r"((int64_t)(first)), "r"((int64_t)(second)))
/* clang-format on */
