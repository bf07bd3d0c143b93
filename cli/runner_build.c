#include "cli/runner_build.h"

#include "cli/api.h"
#include "cli/context.h"
#include "lib/base/file.h"
#include "lib/wire/manifest.h"
#include "lib/wire/seal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUILD_ID_BYTES = 6, NAME_MAX_LENGTH = 63 };

/* NULL for names that the gateway would refuse too, so that none can lead out of the folder. */
static const char *builds_folder(Cli *cli, const char *org, const char *specialist) {
    if (!name_is_plain(org, NAME_MAX_LENGTH, "-_") || !name_is_plain(specialist, NAME_MAX_LENGTH, "-_"))
        return NULL;
    return context_path(cli, text_format(cli->arena, "runners/%s/%s", org, specialist));
}

const char *runner_build_current(Cli *cli, const char *org, const char *specialist) {
    const char *folder = builds_folder(cli, org, specialist);
    char *path = folder ? realpath(path_join(cli->arena, folder, CURRENT_BUILD_LINK), NULL) : NULL;
    arena_defer(cli->arena, free, path);
    return path;
}

static Result trusted_keys(Cli *cli, const BuildOrder *order, Texts *texts) {
    PublicKeys keys = order->trusted;
    if (keys.count == 0)
        TRY(api_keys(cli, api_path(cli, "/v1/keys?org=%s", order->org), &keys));
    for (size_t i = 0; i < keys.count; i++)
        PUSH(cli->arena, texts, public_key_text(cli->arena, keys.items[i]));
    return ok();
}

static Result seal_make(Cli *cli, const BuildOrder *order, Seal *seal, Manifest *manifest) {

    *seal = (Seal){.build_id = random_hex(cli->arena, BUILD_ID_BYTES),
                   .manifest = order->manifest,
                   .minimal = order->minimal};
    PublicKeys keys;
    TRY(trusted_keys(cli, order, &seal->trusted_keys));
    TRY(seal_keys(cli->arena, seal, &keys));
    TRY(in_context(manifest_open(cli->arena, &order->manifest, keys, manifest), "the manifest to seal"));
    if (!text_equal(manifest->org, order->org) || !text_equal(manifest->specialist, order->specialist))
        return fail(REASON_INVALID_REQUEST, "the manifest is for %s/%s, not %s/%s", manifest->org,
                    manifest->specialist, order->org, order->specialist);
    seal->org = manifest->org;
    seal->specialist = manifest->specialist;
    seal->environment = environment_names[manifest->environment];
    return ok();
}

static Result program_seal(const Seal *seal, Buffer *sealed) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = NULL;
    Bytes program;
    TRY(path_beside_self(arena, seal->minimal ? "capgate-runner-minimal" : "capgate-runner", &path));
    TRY(file_read(arena, path, RUNNER_PROGRAM_MAX, &program));
    buffer_append(sealed, program);
    buffer_append(sealed, seal_trailer(arena, seal));
    return buffer_check(sealed, "the runner build");
}

static Result build_register(Cli *cli, const RunnerBuild *build, const Manifest *manifest) {
    Json *body = json_new_object(cli->arena);
    json_set_hash(body, "runnerHash", build->hash);
    json_set_text(body, "name", build->name);
    json_set_text(body, "buildId", build->build_id);
    json_set_hash(body, "manifestHash", manifest->manifest_hash);
    return api_post(cli, api_path(cli, "/v1/builds?org=%s", manifest->org), body, NULL);
}

/* The build before the last stays, for a `capgate run` that has found it and not yet started it. */
static Result make_current(Cli *cli, const char *folder, const RunnerBuild *build) {
    const char *current = path_join(cli->arena, folder, CURRENT_BUILD_LINK);
    const char *previous = path_join(cli->arena, folder, "previous");
    const char *draft = path_join(cli->arena, folder, text_format(cli->arena, ".%s", build->build_id));
    char retired[256] = "";
    if (readlink(previous, retired, sizeof retired - 1) > 0 && text_starts_with(retired, "capgate-runner-"))
        unlink(path_join(cli->arena, folder, path_base(retired)));
    unlink(previous);
    if (link(current, previous) < 0 && errno != ENOENT && errno != EEXIST)
        return fail_errno("%s", previous);
    if (symlink(build->name, draft) < 0 || rename(draft, current) < 0)
        return fail_errno("%s", current);
    return ok();
}

Result runner_build_make(Cli *cli, const BuildOrder *order, RunnerBuild *build) {
    Seal seal;
    Manifest manifest;
    TRY(seal_make(cli, order, &seal, &manifest));
    const char *folder = order->folder ? order->folder : builds_folder(cli, seal.org, seal.specialist);
    if (!folder)
        return fail(REASON_INVALID_REQUEST, "%s/%s is not an org and a specialist", seal.org,
                    seal.specialist);
    AUTO_BUFFER Buffer sealed = buffer_new(BUFFER_ROOMY);
    TRY(program_seal(&seal, &sealed));
    const char *name = seal_build_name(cli->arena, &seal, manifest.policy_hash, manifest.manifest_hash);
    *build = (RunnerBuild){path_join(cli->arena, folder, name), name, seal.build_id,
                           hash_of(buffer_bytes(&sealed))};
    TRY(directory_make(folder, 0755));
    TRY(file_replace(build->path, buffer_bytes(&sealed), 0555));
    Result registered = build_register(cli, build, &manifest);
    if (failed(registered)) {
        unlink(build->path);
        return registered;
    }
    return order->folder ? ok() : make_current(cli, folder, build);
}

typedef struct {
    const char *path;
    Seal seal;
    bool outdated; /* its program is not today's */
    bool allowed;
} CurrentBuild;

static Result current_inspect(Cli *cli, const char *org, const char *specialist, CurrentBuild *current) {
    *current = (CurrentBuild){runner_build_current(cli, org, specialist)};
    if (!current->path)
        return ok();
    Bytes build;
    AUTO_BUFFER Buffer todays = buffer_new(BUFFER_ROOMY);
    TRY(file_read(cli->arena, current->path, RUNNER_PROGRAM_MAX, &build));
    TRY(seal_read(cli->arena, build, &current->seal));
    TRY(program_seal(&current->seal, &todays));
    current->outdated = !bytes_equal(build, buffer_bytes(&todays));
    Json *reply = NULL;
    TRY(api_get(cli,
                api_path(cli, "/v1/builds?org=%s&specialist=%s&runnerHash=%s", org, specialist,
                         hash_text(hash_of(build)).text),
                &reply));
    const Json *listed = json_find(reply, "/builds/0");
    current->allowed = listed && !json_truth(json_get(listed, "revoked"));
    return ok();
}

const char *runner_build_reusable(Cli *cli, const Manifest *manifest, const Envelope *envelope) {
    CurrentBuild current;
    bool fits = succeeded(current_inspect(cli, manifest->org, manifest->specialist, &current)) &&
                current.allowed && !current.outdated && !current.seal.minimal &&
                bytes_equal(current.seal.manifest.signature, envelope->signature);
    return fits ? current.path : NULL;
}

Result runner_build_refresh(Cli *cli, const char *org, const char *specialist) {
    CurrentBuild current;
    TRY(current_inspect(cli, org, specialist, &current));
    if (!current.allowed || !current.outdated)
        return ok();
    BuildOrder order = {org, specialist, current.seal.manifest, .minimal = current.seal.minimal};
    TRY(seal_keys(cli->arena, &current.seal, &order.trusted));
    RunnerBuild build;
    return runner_build_make(cli, &order, &build);
}
