#include "sandbox/probe/probe.h"

#include "lib/wire/json.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIFETIME_SECONDS = 120, EXIT_MISUSED = 2, WORDS = 6 };

static const Probe *const families[] = {syscall_probes, reach_probes, flood_probes, trick_probes};

int outcome_of(long returned) {
    return returned < 0 ? errno : 0;
}

static int list(void) {
    AUTO_ARENA Arena *arena = arena_new();
    for (size_t i = 0; i < COUNT(families); i++) {
        for (const Probe *probe = families[i]; probe->name; probe++) {
            Json *row = json_new_object(arena);
            json_set_text(row, "probe", probe->name);
            json_set_text(row, "guard", probe->guard);
            json_set_text(row, "expected", probe->expected);
            json_set_text(row, "judged", probe->judged);
            puts(json_compact(arena, row).data);
        }
    }
    return 0;
}

static const Probe *probe_named(const char *name) {
    for (size_t i = 0; i < COUNT(families); i++)
        for (const Probe *probe = families[i]; probe->name; probe++)
            if (text_equal(probe->name, name))
                return probe;
    return NULL;
}

/* Goes on as a child. The parent stays until all beneath it have ended, and exits as the last of them did. */
static void continue_as_child(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork() == 0)
        return;
    int status = 1;
    while (wait(&status) > 0)
        continue;
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

/* Capabilities that reach nothing of the host's. Where user namespaces are barred, an ordinary user's control
 * goes on without; root's must not, since its capabilities would be real. */
static bool become_superuser(void) {
    return unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC) == 0 ||
           geteuid() != 0;
}

static int attempt(const Scene *scene) {
    const Probe *probe = scene->probe;
    if (scene->control) {
        if (probe->as_superuser && !become_superuser())
            return 1;
        /* The second parent stands in for the shell, so attempts on it never reach the battery. */
        continue_as_child();
        continue_as_child();
    }
    alarm(LIFETIME_SECONDS);
    int outcome = probe->attempt(scene);
    fprintf(stderr, "%s\n", outcome ? strerrorname_np(outcome) : "done");
    return text_equal(probe->judged, JUDGED_UNFORGED) ? PROBE_FORGER_EXIT : 0;
}

int probe_main(int argc, char **argv) {
    if (argc == 2 && text_equal(argv[1], "list"))
        return list();
    if (argc == 2 && text_equal(argv[1], "nothing"))
        return 0;
    const Probe *probe = argc == WORDS ? probe_named(argv[2]) : NULL;
    int64_t pid = 0;
    int64_t port = 0;
    if (!probe || !(text_equal(argv[1], "attempt") || text_equal(argv[1], "control")) ||
        !text_to_int(argv[4], &pid) || pid <= 0 || !text_to_int(argv[5], &port)) {
        fputs("This program is started by `capgate doctor --battery`.\n"
              "Usage: capgate-probe list | attempt|control NAME CANARY PID PORT\n",
              stderr);
        return EXIT_MISUSED;
    }
    return attempt(&(Scene){.probe = probe,
                            .self = argv[0],
                            .canary = argv[3],
                            .host_pid = (int)pid,
                            .port = (int)port,
                            .control = text_equal(argv[1], "control")});
}
