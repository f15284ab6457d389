/* Bare-metal firmware for QEMU's mps2-an386, a Cortex-M4F. It pushes the samples that QEMU has loaded at INPUT, and
 * prints through semihosting a line for each decision (sample index, context), then the SysTick ticks and stack bytes
 * that it used. Numbers are hexadecimal. */
#include "teasense_model.h"

#define INPUT ((const struct input *)0x21000000)
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)

enum { SYS_WRITE0 = 0x04, SYS_EXIT = 0x18, EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };
enum { FPU_FULL_ACCESS = 0xF << 20, SYSTICK_ON_CPU_CLOCK = 5, SYSTICK_MASK = 0xFFFFFF };

struct input {
    uint32_t sample_count;
    float values[];
};

extern uint32_t stack_limit[], stack_top[];
static teasense_state state;

static void call_host(uint32_t operation, const void *argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void print_number(uint64_t number) {
    char text[18] = {[16] = ' '};
    for (int i = 15; i >= 0; i--, number >>= 4) text[i] = "0123456789abcdef"[number & 15];
    call_host(SYS_WRITE0, text);
}

static __attribute__((noinline)) void push_samples(void) {
    uint64_t tick_count = 0;
    teasense_init(&state);
    SYST_RVR = SYSTICK_MASK, SYST_CSR = SYSTICK_ON_CPU_CLOCK;
    uint32_t previous = SYST_CVR;
    for (uint32_t i = 0; i < INPUT->sample_count; i++) {
        if (!teasense_push_sample(&state, INPUT->values + i * TEASENSE_CHANNEL_COUNT)) continue;
        tick_count += (previous - SYST_CVR) & SYSTICK_MASK;
        print_number(i);
        call_host(SYS_WRITE0, teasense_get_context(&state));
        call_host(SYS_WRITE0, "\n");
        previous = SYST_CVR;
    }
    print_number(tick_count);
    const volatile uint32_t *lowest = stack_limit; /* QEMU's RAM starts as zeros. */
    while (!*lowest) lowest++;
    print_number((uintptr_t)stack_top - (uintptr_t)lowest);
}

void handle_reset(void) {
    CPACR |= FPU_FULL_ACCESS;
    __asm__ volatile("dsb; isb");
    push_samples();
    call_host(SYS_EXIT, (const void *)EXIT_SUCCEEDED);
}

static void handle_fault(void) { call_host(SYS_EXIT, (const void *)EXIT_FAILED); }

static const struct {
    uint32_t *initial_stack;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {handle_reset, handle_fault, handle_fault}};
