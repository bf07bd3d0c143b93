#include "certs/request.h"
#include "cli/api.h"
#include "cli/context.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/wire/keys.h"

typedef struct {
    const char *evidence_key;
    const char *out;
    bool wait;
} Options;

enum { WAIT_LOOK_MS = 500 };

static const TableColumn columns[] = {{"WORKER", "/name"},
                                      {"STATE", "/state"},
                                      {"RUNNING", "/running"},
                                      {"CAPACITY", "/capacity"},
                                      {"BACKEND", "/sandboxBackend"},
                                      {"VERDICT", "/verdict"},
                                      {"SEEN", "/seenAt"},
                                      {0}};
static const View list_view = {"/v1/workers", "workers", columns, "No worker is enrolled."};

static Result find(Cli *cli, const char *name, Json **worker) {
    Json *reply = NULL;
    TRY(api_get(cli, "/v1/workers", &reply));
    const Json *workers = json_get(reply, "workers");
    for (size_t i = 0; i < json_count(workers); i++) {
        *worker = json_at(workers, i);
        if (text_equal(json_get_text(*worker, "name"), name))
            return ok();
    }
    return fail(REASON_NOT_FOUND, "no worker named %s is enrolled", name);
}

static Result show(Cli *cli) {
    Json *worker = NULL;
    TRY(find(cli, cli->words.items[0], &worker));
    print_object(cli, worker);
    return ok();
}

static Result write_credentials(Cli *cli, const char *name, const char *folder) {
    Arena *arena = cli->arena;
    const CliContext *context = NULL;
    CertificateRequest request;
    TRY(context_load(cli, &context));
    TRY(directory_make(folder, 0700));
    TRY(certificate_request_new(arena, &request));
    Json *body = JSON_OF(arena, {"name", name}), *reply = NULL;
    json_set_bytes(body, "csr", request.request_pem);
    TRY(api_post(cli, "/v1/worker-certificates", body, &reply));
    TRY(file_replace(path_join(arena, folder, "worker.key"), secret_reveal(request.key), 0600));
    TRY(file_replace(path_join(arena, folder, "worker.pem"), json_bytes(json_get(reply, "certificate")),
                     0644));
    if (!context->ca_file)
        return ok();
    Bytes authorities;
    TRY(file_read(arena, context->ca_file, MIB, &authorities));
    return file_replace(path_join(arena, folder, "ca.pem"), authorities, 0644);
}

static Result enrol(Cli *cli) {
    const Options *options = cli->options;
    const char *name = cli->words.items[0];
    PublicKey key;
    TRY(public_key_load(options->evidence_key, &key));
    if (options->out)
        TRY(write_credentials(cli, name, options->out));
    Json *body = JSON_OF(cli->arena, {"evidenceKey", public_key_text(cli->arena, key)}), *reply = NULL;
    TRY(api_call(cli, "PUT", api_path(cli, "/v1/workers/%s", name), body, &reply));
    print_outcome(cli, reply, "Enrolled %s with evidence key %s.%s", name, key_id(key).text,
                  options->out ? text_format(cli->arena, " Its certificate is in %s.", options->out) : "");
    return ok();
}

/* A worker's count of ops is a few seconds old, so only one announced after the drain is believed. */
static Result await_drained(Cli *cli, const char *name) {
    const char *stale = NULL;
    for (int announcements = 0;; task_sleep(cli->loop, WAIT_LOOK_MS)) {
        Json *worker = NULL;
        TRY(find(cli, name, &worker));
        const char *state = json_get_text(worker, "state"), *seen = json_get_text(worker, "seenAt");
        announcements += !text_equal(seen, stale);
        stale = seen;
        if (text_equal(state, "ready"))
            return fail(REASON_CONFLICT, "someone resumed %s", name);
        if (text_equal(state, "offline") || (announcements > 1 && !text_equal(state, "draining")))
            return ok();
    }
}

static Result drain(Cli *cli) {
    const Options *options = cli->options;
    const char *name = cli->words.items[0];
    Json *reply = NULL;
    TRY(api_post(cli, api_path(cli, "/v1/workers/%s/drain", name), NULL, &reply));
    if (options->wait)
        TRY(await_drained(cli, name));
    print_outcome(cli, reply, options->wait ? "%s is drained." : "%s gets no new ops.", name);
    return ok();
}

static Result resume(Cli *cli) {
    Json *reply = NULL;
    TRY(api_post(cli, api_path(cli, "/v1/workers/%s/resume", cli->words.items[0]), NULL, &reply));
    print_outcome(cli, reply, "%s takes ops again.", cli->words.items[0]);
    return ok();
}

static Result remove_worker(Cli *cli) {
    TRY(api_call(cli, "DELETE", api_path(cli, "/v1/workers/%s", cli->words.items[0]), NULL, NULL));
    print_outcome(cli, JSON_OF(cli->arena, {"name", cli->words.items[0]}), "Removed %s.",
                  cli->words.items[0]);
    return ok();
}

static const Flag enrol_flags[] = {
    {"evidence-key", FLAG_TEXT, offsetof(Options, evidence_key), "FILE",
     "The public key of the host's supervisor: evidence.key.pub in its state folder.", .required = true},
    {"out", FLAG_TEXT, offsetof(Options, out), "FOLDER",
     "Also issue worker.pem and worker.key here, with ca.pem."},
    {0},
};

static const Flag drain_flags[] = {
    {"wait", FLAG_SWITCH, offsetof(Options, wait), NULL, "Return only once its running ops have ended."},
    {0},
};

const Command worker_command = {
    "worker",
    "Enrol, watch and drain the hosts that run sandboxes.",
    SHOWS(list_view),
    .subcommands =
        (const Command[]){
            {"list", "List the workers with their health and load.", SHOWS(list_view),
             .examples = "capgate worker list"},
            {"show", "Show one worker, with each reason for NO_GO and its cure.", show, "NAME",
             .examples = "capgate worker show host-1"},
            {"enrol", "Admit a worker and pin its supervisor's evidence key.", enrol, "NAME",
             FLAGS(enrol_flags, Options),
             .examples = "capgate worker enrol host-1 --evidence-key evidence.key.pub --out host-1/"},
            {"drain", "Give a worker no new ops.", drain, "NAME", FLAGS(drain_flags, Options),
             .examples = "capgate worker drain host-1 --wait"},
            {"resume", "Give a drained worker ops again.", resume, "NAME",
             .examples = "capgate worker resume host-1"},
            {"remove", "Shut a worker out at once; its running ops are lost.", remove_worker, "NAME",
             .examples = "capgate worker remove host-1"},
            {0}},
};
