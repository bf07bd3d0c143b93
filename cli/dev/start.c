
#include "cli/api.h"
#include "cli/config/apply.h"
#include "cli/config/preset.h"
#include "cli/context.h"
#include "cli/dev/credentials.h"
#include "cli/dev/deployment.h"
#include "cli/dev/postgres.h"
#include "cli/print.h"
#include "cli/runner_build.h"
#include "lib/base/file.h"
#include "sandbox/readiness/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static Result require_namespaces(Arena *arena) {
    Shortfall shortfall;
    if (namespaces_available(arena, &shortfall))
        return ok();
    return fail(REASON_SANDBOX_UNAVAILABLE, "no sandbox can be built here: %s. To mend it: %s",
                shortfall.message, shortfall.cure);
}

static Result start_database(Deployment *deployment) {
    Cli *cli = deployment->cli;
    AUTO_SECRET Secret *password = NULL;
    TRY(secret_read(context_path(cli, SUPERUSER_PASSWORD_FILE), &password));
    PostgresPlan plan = {context_path(cli, "postgres"), deployment->ports.database, password,
                         deployment->options->postgres_settings};
    Daemon *daemon = deployment_daemon(deployment, DATABASE, "postgres");
    TRY(postgres_prepare(cli->loop, cli->arena, &plan, daemon));
    TRY(daemon_start(daemon));
    return postgres_await(cli->loop, &plan, daemon);
}

/* Without --config, the starter is applied only to an org that has no manifest: what a person applied stays.
 */
static Result publish(Deployment *deployment) {
    Cli *cli = deployment->cli;
    const char *folder = deployment->options->config;
    if (folder)
        TRY(config_apply(cli, &(ApplyOrder){.folder = folder, .quiet = true}));
    /* Not fatal: mending a revoked key or a broken manifest needs a deployment that is up. */
    Result renewal = upkeep_renew_manifests(deployment);
    if (failed(renewal))
        print_notice(cli, "A manifest could not be renewed: %s", renewal.message);
    if (folder || !text_equal(deployment->options->environment, "development"))
        return ok();
    Json *published = NULL;
    cli->org = DEV_ORG;
    TRY(api_get(cli, "/v1/manifests", &published));
    if (json_count(json_get(published, "manifests")) > 0 &&
        file_exists(context_path(cli, "runners/" DEV_ORG)))
        return ok();
    folder = context_path(cli, "config");
    if (!file_exists(folder))
        TRY(preset_write(cli->arena, folder, &(PresetOrder){0}, &(PresetReport){0}));
    return config_apply(cli, &(ApplyOrder){.folder = folder, .quiet = true});
}

/* Someone who only ever runs `capgate mcp` would otherwise keep the runner of the version that they began
 * with. */
static Result refresh_runners(Cli *cli) {
    const char *folder = context_path(cli, "runners");
    Texts orgs = {0};
    if (file_exists(folder))
        TRY(directory_list_at(cli->arena, AT_FDCWD, folder, &orgs));
    for (size_t i = 0; i < orgs.count; i++) {
        Texts specialists = {0};
        Result result = directory_list_at(cli->arena, AT_FDCWD, path_join(cli->arena, folder, orgs.items[i]),
                                          &specialists);
        for (size_t each = 0; succeeded(result) && each < specialists.count; each++)
            result = runner_build_refresh(cli, orgs.items[i], specialists.items[each]);
        if (failed(result))
            print_notice(
                cli, "The runners of %s may be from another version; `capgate apply` builds them again: %s",
                orgs.items[i], result.message);
    }
    return ok();
}

static void say_ready(const Deployment *deployment) {
    Cli *cli = deployment->cli;
    const char *api_url = loopback_url(cli->arena, deployment->ports.people);
    Json *line = JSON_OF(cli->arena, {"status", "ready"}, {"apiUrl", api_url},
                         {"runnerUrl", loopback_url(cli->arena, deployment->ports.machine)},
                         {"directory", deployment->folder});
    Json *link = NULL;
    if (!deployment->name && succeeded(api_sign_in_link(cli, &link)))
        json_set(line, "inspectorUrl", json_get(link, "url"));
    print_outcome(cli, line, "ready at %s, with its files in %s", api_url, deployment->folder);
    if (link && !cli->json)
        print_notice(cli, "The dashboard (this link works once): %s", json_get_text(link, "url"));
    if (!deployment->name && !cli->json && isatty(STDOUT_FILENO))
        print_notice(cli, "In another terminal, try: capgate exec -- /usr/bin/python3 -c 'print(6 * 7)'\n"
                          "Ctrl-C stops everything and keeps the data.");
    (void)fflush(stdout);
}

Result start_everything(Deployment *deployment) {
    Cli *cli = deployment->cli;
    Daemon *daemons = deployment->daemons;
    const char *config = deployment->options->config;
    bool renewed = false;
    if (config && !file_exists(config))
        return fail(REASON_NOT_FOUND, "there is no config folder %s; `capgate init` writes one", config);
    TRY(require_namespaces(cli->arena));
    deployment->folder = cli->directory;
    if (file_exists(context_path(cli, "context.json")) && !file_exists(context_path(cli, "dev.lock")))
        return fail(REASON_CONFLICT,
                    "%s/context.json describes another deployment; give `capgate dev` its own --dir",
                    cli->directory);
    TRY(deployment_lock(deployment));
    TRY(deployment_choose_ports(deployment, true));
    TRY(credentials_ensure(cli->directory, &renewed));
    TRY(program_plan_gateway(deployment));
    TRY(program_plan_worker(deployment));
    TRY(daemon_start(&daemons[SUPERVISOR]));
    TRY(start_database(deployment));
    TRY(records_create(deployment));
    TRY(records_enrol_worker(deployment, FIRST_WORKER));
    TRY(deployment_write_context(deployment));
    TRY(daemon_start(&daemons[GATEWAY]));
    TRY(upkeep_await_gateway(deployment));
    TRY(daemon_start(&daemons[WORKER]));
    TRY(publish(deployment));
    TRY(refresh_runners(cli));
    TRY(upkeep_await_worker(deployment));
    say_ready(deployment);
    return ok();
}

/* Takes the folder KIND/NAME, and the running deployment's ports. */
static Result join(Deployment *deployment, const char *kind) {
    Cli *cli = deployment->cli;
    const char *name = deployment->options->name;
    if (!*name || strlen(name) > 63 || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")] ||
        text_equal(name, kind))
        return fail(REASON_USAGE,
                    "--name takes up to 63 lower-case letters, digits, - and _, and not \"%s\" itself", kind);
    TRY(deployment_read_ports(cli->arena, cli->directory, &deployment->ports));
    if (!deployment->ports.database)
        return fail(REASON_UNAVAILABLE, "there is no deployment in %s; start `capgate dev` first",
                    cli->directory);
    TRY(upkeep_await_gateway(deployment));
    deployment->name = name;
    deployment->folder = context_path(cli, text_format(cli->arena, "%ss/%s", kind, name));
    return deployment_lock(deployment);
}

/* So that the gateway's folder serves as --dir for every command. */
static Result link_shared_files(const Deployment *deployment) {
    Arena *arena = deployment->cli->arena;
    const char *names[] = {"runners", MANIFEST_KEY_FILE, MANIFEST_KEY_FILE ".pub"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *link = path_join(arena, deployment->folder, names[i]);
        if (symlink(path_join(arena, "../..", names[i]), link) != 0 && errno != EEXIST)
            return fail_errno("%s", link);
    }
    return ok();
}

Result start_further_gateway(Deployment *deployment) {
    TRY(join(deployment, "gateway"));
    int64_t database = deployment->ports.database;
    TRY(deployment_choose_ports(deployment, false));
    deployment->ports.database = database;
    TRY(link_shared_files(deployment));
    TRY(deployment_write_context(deployment));
    TRY(program_plan_gateway(deployment));
    TRY(daemon_start(&deployment->daemons[GATEWAY]));
    TRY(upkeep_await_gateway(deployment));
    say_ready(deployment);
    return ok();
}

Result start_further_worker(Deployment *deployment) {
    TRY(require_namespaces(deployment->cli->arena));
    TRY(join(deployment, "worker"));
    TRY(program_plan_worker(deployment));
    TRY(records_enrol_worker(deployment, deployment->name));
    TRY(daemon_start(&deployment->daemons[SUPERVISOR]));
    TRY(daemon_start(&deployment->daemons[WORKER]));
    TRY(upkeep_await_worker(deployment));
    say_ready(deployment);
    return ok();
}
