#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "sandbox/archive/archive.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *name;
    bool all;
} Options;

static void choose_org(Cli *cli, const Options *options) {
    if (options->all)
        cli->org = "system";
}

static Result open_scratch(Arena *arena, int *fd) {
    const char *folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/var/tmp";
    char *path = path_join(arena, folder, "capgate-image-XXXXXX");
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0 || unlink(path) < 0)
        return fail_errno("cannot make a file in %s", folder);
    return ok();
}

static Result pack(Cli *cli, const char *source, int out, PackedImage *packed) {
    AUTO_CLOSE int program = -1;
    TRY(archive_program_open(&program));
    AUTO_CLOSE int fd = text_equal(source, "-") ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("%s: cannot open it", source);
    return in_context(image_pack(cli->loop, program, fd, out, packed), "%s", source);
}

static Result import(Cli *cli) {
    const Options *options = cli->options;
    choose_org(cli, options);
    /* Before the slow part, so that a missing deployment or role shows at once. */
    TRY(api_get(cli, "/v1/images", NULL));
    AUTO_CLOSE int tar = -1;
    PackedImage packed = {0};
    TRY(open_scratch(cli->arena, &tar));
    TRY(pack(cli, cli->words.items[0], tar, &packed));
    if (lseek(tar, 0, SEEK_SET) < 0)
        return fail_errno("cannot read the image back");
    Json *reply = NULL;
    const char *path = api_path(cli, "/v1/images/%s", hash_text(packed.digest).text);
    TRY(api_upload(cli, "PUT", api_query(cli, path, "name", options->name), tar, &reply));
    if (!cli->json)
        print_notice(cli,
                     "Imported %lld entries (%lld devices, FIFOs and sockets left out). Set the manifest's "
                     "\"image\" to:",
                     (long long)packed.entries, (long long)packed.left_out);
    print_outcome(cli, reply, "%s", hash_text(packed.digest).text);
    return ok();
}

static const TableColumn columns[] = {{"DIGEST", "/digest"}, {"NAME", "/name"},           {"ORG", "/org"},
                                      {"BYTES", "/size"},    {"IMPORTED", "/importedAt"}, {0}};
static const View list_view = {"/v1/images", "images", columns, "No images."};

static Result remove_image(Cli *cli) {
    choose_org(cli, cli->options);
    TRY(api_call(cli, "DELETE", api_path(cli, "/v1/images/%s", cli->words.items[0]), NULL, NULL));
    print_outcome(cli, JSON_OF(cli->arena, {"digest", cli->words.items[0]}), "Removed %s.",
                  cli->words.items[0]);
    return ok();
}

static const Flag import_flags[] = {
    {"name", FLAG_TEXT, offsetof(Options, name), "TEXT", "What to call it in lists."},
    {"all-orgs", FLAG_SWITCH, offsetof(Options, all), NULL, "Let every org use it."},
    {0},
};

static const Flag remove_flags[] = {
    {"all-orgs", FLAG_SWITCH, offsetof(Options, all), NULL, "It was imported with --all-orgs."},
    {0},
};

const Command image_command = {
    "image",
    "Import the root file systems that sandboxes are made from.",
    SHOWS(list_view),
    .subcommands =
        (const Command[]){
            {"import", "Import a folder or a tar, and print its digest.", import, "SOURCE",
             FLAGS(import_flags, Options),
             .details =
                 "SOURCE is a folder, a tar (plain, gzip, bzip2, xz or zstd), or - for a tar on stdin.\n"
                 "Every file in it becomes readable to the sandbox.",
             .examples =
                 "mmdebstrap --variant=essential --include=python3-pandas stable - | capgate image import -\n"
                 "docker export \"$(docker create python:3-slim)\" | capgate image import - --name python"},
            {"list", "List the images that the org may use.", SHOWS(list_view),
             .examples = "capgate image list --org acme"},
            {"remove", "Stop serving an image to workers.", remove_image, "DIGEST",
             FLAGS(remove_flags, Options), .examples = "capgate image remove sha256:9f86d081..."},
            {0}},
};
