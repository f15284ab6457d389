/* QEMU's mps2-an386 has code memory at 0, and RAM at 0x20000000. */
MEMORY {
    FLASH (rx) : ORIGIN = 0, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 1M
}
ENTRY(handle_reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { *(.data*) } > RAM /* QEMU loads it in place. */
    .bss : { *(.bss*) *(COMMON) . = ALIGN(4); } > RAM
    stack_limit = .;
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
