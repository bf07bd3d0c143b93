#include "tests/support/sleeper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

const char writes_need_approval[] =
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_list','exec_argv']}},"
    "{'id':'writes','effect':'require_approval','when':{'op':['artifact_write']}}]}";

const char *sleeper_code(void) {
    return format("import time; print(chr(117) + chr(112), flush=True); time.sleep(120) # %s",
                  new_id(test_arena(), "sleeper"));
}

/* The pids of the Pythons that run the code. */
static Texts pythons_running(const char *code) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0}, found = {0};
    assert_ok(directory_list_at(arena, AT_FDCWD, "/proc", &names));
    for (size_t i = 0; i < names.count; i++) {
        Bytes line;
        if (succeeded(file_read(arena, text_format(arena, "/proc/%s/cmdline", names.items[i]), MIB, &line)) &&
            bytes_starts_with(line, "/usr/bin/python3") && bytes_contains(line, bytes_of(code)))
            PUSH(test_arena(), &found, text_copy(test_arena(), names.items[i]));
    }
    return found;
}

bool sleeper_is_running(const char *code) {
    return pythons_running(code).count > 0;
}

const char *sleeper_pid(const char *code) {
    Texts pids;
    assert_eventually((pids = pythons_running(code)).count > 0);
    return pids.items[0];
}

/* The signal stays blocked throughout, which shows from outside that it is safe to send. */
const char *gate_code(const char *before, const char *after) {
    return format("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1}) # %s\n"
                  "%s\nimport time\nwhile signal.SIGUSR1 not in signal.sigpending(): time.sleep(0.05)\n%s",
                  new_id(test_arena(), "gate"), before, after);
}

static bool blocks_the_signal(const char *pid) {
    const char *field = "SigBlk:", *mask = strstr(read_file(format("/proc/%s/status", pid)), field);
    return strtoull(mask + strlen(field), NULL, 16) & 1U << (SIGUSR1 - 1);
}

void gate_open(const char *code, size_t count) {
    Texts pids;
    assert_eventually((pids = pythons_running(code)).count == count);
    for (size_t i = 0; i < count; i++) {
        assert_eventually(blocks_the_signal(pids.items[i]));
        cr_assert_eq(kill((pid_t)strtol(pids.items[i], NULL, 10), SIGUSR1), 0);
    }
}

const char *stack_await_approval(const Stack *stack) {
    Json *pending = NULL;
    assert_eventually((pending = json_at(capgate(stack, "approvals", "list", "--json").lines, 0)));
    return text_at(pending, "/id");
}
