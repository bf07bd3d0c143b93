/* The fortified longjmp refuses to change stacks. */
#undef _FORTIFY_SOURCE

#include "lib/base/fiber.h"

#include "lib/base/arena.h"

#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif

#define STACK_SIZE ((size_t)(512 * KIB))
#define GUARD_SIZE ((size_t)(64 * KIB))
/* More than the frames of a switch take, below that of fiber_suspend(). */
#define SWITCH_ROOM ((size_t)KIB)

typedef struct {
    sigjmp_buf registers;
    bool saved;
    const void *stack;
    size_t stack_size;
} Context;

struct Fiber {
    Context own;
    Context resumer;
    ucontext_t entry;
    char *mapping;
    void (*function)(void *);
    void *context;
    const char *deepest; /* the frame in which it was suspended */
    bool finished;
};

/* Completes a switch, and learns the bounds of the stack that was left. */
static void arrive(void *saved_frames, Context *left) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(saved_frames, &left->stack, &left->stack_size);
#else
    (void)saved_frames;
    (void)left;
#endif
}

/* Only the first entry uses ucontext, whose every switch makes system calls for the signal mask. */
static void switch_context(Fiber *fiber, Context *from, Context *to) {
    void *saved_frames = NULL;
    from->saved = true;
    if (sigsetjmp(from->registers, 0) == 0) {
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_start_switch_fiber(&saved_frames, to->stack, to->stack_size);
#endif
        if (to->saved)
            siglongjmp(to->registers, 1);
        setcontext(&fiber->entry);
    }
    arrive(saved_frames, to);
}

/* makecontext() passes only ints. */
static void fiber_main(unsigned high, unsigned low) {
    Fiber *fiber = (Fiber *)(uintptr_t)((uint64_t)high << 32 | low); // NOLINT(performance-no-int-to-ptr)
    arrive(NULL, &fiber->resumer);
    for (;;) {
        fiber->function(fiber->context);
        fiber->finished = true;
        fiber_suspend(fiber);
    }
}

static void prepare(Fiber *fiber) {
    uint64_t address = (uintptr_t)fiber;
    getcontext(&fiber->entry);
    fiber->entry.uc_stack = (stack_t){.ss_sp = fiber->mapping + GUARD_SIZE, .ss_size = STACK_SIZE};
    makecontext(&fiber->entry, (void (*)(void))fiber_main, 2, (unsigned)(address >> 32), (unsigned)address);
}

Fiber *fiber_new(void) {
    Fiber *fiber = allocate(sizeof *fiber);
    fiber->mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (fiber->mapping == MAP_FAILED || mprotect(fiber->mapping, GUARD_SIZE, PROT_NONE) < 0)
        abort();
    fiber->own.stack = fiber->mapping + GUARD_SIZE;
    fiber->own.stack_size = STACK_SIZE;
#ifdef __SANITIZE_ADDRESS__
    __lsan_register_root_region(fiber->own.stack, STACK_SIZE);
#endif
    prepare(fiber);
    return fiber;
}

void fiber_free(Fiber *fiber) {
#ifdef __SANITIZE_ADDRESS__
    __lsan_unregister_root_region(fiber->own.stack, STACK_SIZE);
    __asan_unpoison_memory_region(fiber->own.stack, STACK_SIZE);
#endif
    munmap(fiber->mapping, GUARD_SIZE + STACK_SIZE);
    free(fiber);
}

void fiber_assign(Fiber *fiber, void (*function)(void *), void *context) {
    fiber->function = function;
    fiber->context = context;
    fiber->finished = false;
}

bool fiber_resume(Fiber *fiber) {
    switch_context(fiber, &fiber->resumer, &fiber->own);
    return fiber->finished;
}

void fiber_trim(Fiber *fiber) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t unused = (size_t)(fiber->deepest - (const char *)fiber->own.stack);
    if (unused > SWITCH_ROOM)
        madvise(fiber->mapping + GUARD_SIZE, (unused - SWITCH_ROOM) / page * page, MADV_DONTNEED);
}

void fiber_suspend(Fiber *fiber) {
    fiber->deepest = __builtin_frame_address(0);
    switch_context(fiber, &fiber->own, &fiber->resumer);
}
