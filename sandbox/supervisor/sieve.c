#include "sandbox/supervisor/sieve.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

#define HEAD_SIZE 3
#define EDGES_MAX (UINT8_MAX - 2) /* a jump spans at most 255 instructions */

/* A number is allowed if an odd count of the edges are at or below it. */
typedef struct {
    uint32_t items[CALL_NUMBERS + 1];
    size_t count;
} Edges;

/* One step of a binary search: the count of edges at or below the number is known to be in this range. */
typedef struct {
    size_t least;
    size_t most;
} Step;

static void find_edges(const bool allowed[CALL_NUMBERS], Edges *edges) {
    for (uint32_t number = 0; number <= CALL_NUMBERS; number++)
        if ((number < CALL_NUMBERS && allowed[number]) != (edges->count % 2 == 1))
            edges->items[edges->count++] = number;
}

/* Each edge gets one step. The instruction after the last step allows; the one after that is not ours. */
static void write_search(const Edges *edges, struct sock_filter *code) {
    Step steps[EDGES_MAX] = {{0, edges->count}};
    for (size_t at = 0, planned = 1; at < planned; at++) {
        size_t middle = (steps[at].least + steps[at].most) / 2;
        const Step outcomes[] = {{steps[at].least, middle}, {middle + 1, steps[at].most}};
        uint8_t jumps[COUNT(outcomes)];
        for (size_t i = 0; i < COUNT(outcomes); i++) {
            size_t target = outcomes[i].least % 2 == 1 ? edges->count : edges->count + 1;
            if (outcomes[i].least < outcomes[i].most) {
                target = planned++;
                steps[target] = outcomes[i];
            }
            jumps[i] = (uint8_t)(target - at - 1);
        }
        code[at] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, edges->items[middle], jumps[1], jumps[0]);
    }
    code[edges->count] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}

Result sieve_compile(Arena *arena, uint32_t architecture, const bool allowed[CALL_NUMBERS], Bytes *program) {
    Edges edges = {0};
    find_edges(allowed, &edges);
    if (edges.count == 0 || edges.count > EDGES_MAX)
        return fail(REASON_SANDBOX_UNAVAILABLE,
                    "The allowed system calls form %zu runs; a filter takes 1 to %d.", edges.count / 2,
                    EDGES_MAX / 2);
    size_t size = HEAD_SIZE + edges.count + 1;
    struct sock_filter *code = NEW_ARRAY(arena, struct sock_filter, size);
    code[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch));
    code[1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 0, (uint8_t)(size - 2));
    code[2] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    write_search(&edges, code + HEAD_SIZE);
    *program = (Bytes){(const char *)code, size * sizeof *code};
    return ok();
}
