#include "cli/scope.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/process/child.h"

#include <unistd.h>

Texts scope_command(Cli *cli) {
    const char *program = file_exists("/run/systemd/system") ? path_search(cli->arena, "systemd-run") : NULL;
    if (!program)
        return (Texts){0};
    const char *words[] = {program,
                           geteuid() == 0 ? "--system" : "--user",
                           "--scope",
                           "--quiet",
                           "--collect",
                           "--no-ask-password",
                           "--property=Delegate=yes",
                           "--",
                           "true"};
    ChildOutput trial;
    if (failed(child_run(cli->loop, cli->arena,
                         &(ChildPlan){{words, COUNT(words)}, .inherit_environment = true}, BYTES(""),
                         5 * SECOND_MS, &trial)) ||
        trial.exit_code != 0)
        return (Texts){0};
    return texts_copy(cli->arena, (Texts){words, COUNT(words) - 1});
}
