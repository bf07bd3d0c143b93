#include "cli/connect.h"

#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/clock.h"

#include <stdio.h>

#define LOOK_AGAIN_MS 500

Result account_connect(Cli *cli, const char *name, const char *person, int64_t wait_ms) {
    const char *path = api_query(cli, api_path(cli, "/v1/secrets/%s/connect", name), "person", person);
    Json *link;
    TRY(api_get(cli, path, &link));
    const char *owner = json_get_text(link, "person");
    print_notice(cli, "Open this link, signed in as %s. `capgate inspector` prints one that signs you in.",
                 owner ? owner : "an admin");
    print_outcome(cli, link, "%s", json_get_text(link, "url"));
    fflush(stdout);
    if (wait_ms == 0)
        return ok();
    for (int64_t give_up = monotonic_ms() + wait_ms;
         monotonic_ms() < give_up && task_sleep(cli->loop, LOOK_AGAIN_MS);) {
        CLI_SCRATCH(cli);
        Json *now;
        Result asked = api_get(cli, path, &now);
        if (failure_is_transient(asked))
            continue;
        TRY(asked);
        if (json_int_or(json_get(now, "version"), 0) > json_int_or(json_get(link, "version"), 0)) {
            json_remove(now, "url");
            json_set_bool(now, "connected", true);
            print_outcome(cli, now, "Connected %s for %s.", name, owner ? owner : "the org");
            return ok();
        }
    }
    return fail(REASON_TIMEOUT, "%s has not been connected yet. The link still works.", name);
}
