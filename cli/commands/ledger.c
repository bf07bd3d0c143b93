/* capgate ledger: checkpoints, export and verification. */
#include "cli/api.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/proof.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/ledger/export.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PIECE_SIZE ((size_t)(256 * KIB))

typedef struct {
    Texts keys;
    Texts checkpoints;
    const char *comment;
} Options;

static Result export(Cli *cli) {
    return api_download(cli, "/v1/ledger/export", STDOUT_FILENO);
}

static Result show_checkpoint(Cli *cli, const Json *ledger) {
    Bytes note = bytes_trim(json_bytes(json_get(ledger, "checkpoint")));
    print_outcome(cli, ledger, "%.*s", BYTES_FORMAT(note));
    const char *stalled = json_get_text(ledger, "stalled");
    return stalled ? fail(REASON_LEDGER_INVALID, "checkpoints have stopped: %s", stalled) : ok();
}

static Result checkpoint(Cli *cli) {
    Json *ledger = NULL;
    TRY(api_get(cli, "/v1/ledger", &ledger));
    return show_checkpoint(cli, ledger);
}

static Result new_epoch(Cli *cli) {
    const Options *options = cli->options;
    Json *body = JSON_OF(cli->arena, {"comment", options->comment}), *ledger = NULL;
    TRY(api_post(cli, "/v1/ledger/epochs", body, &ledger));
    return show_checkpoint(cli, ledger);
}

/* A note as an editor may have saved it, or JSON that holds one: a webhook's body, or a receipt. */
static Result read_note(Arena *arena, const char *path, Bytes *note) {
    Bytes text, line;
    Json *parsed = NULL;
    TRY(file_read_text(arena, path, (size_t)GIB, &text));
    if (succeeded(json_parse(arena, text, &parsed))) {
        const Json *held = json_get(parsed, "checkpoint");
        text = json_bytes(held ? held : json_find(parsed, "/data/checkpoint"));
    }
    AUTO_BUFFER Buffer plain = buffer_new(MIB);
    for (text = bytes_trim(text); bytes_split(&text, '\n', &line);)
        buffer_printf(&plain, "%.*s\n", BYTES_FORMAT(bytes_trim(line)));
    TRY(buffer_check(&plain, "a checkpoint"));
    *note = buffer_take(&plain, arena);
    return ok();
}

static Result read_kept(Arena *arena, Texts paths, PublicKeys keys, Checkpoints *kept) {
    for (size_t i = 0; i < paths.count; i++) {
        Bytes note;
        Checkpoint opened;
        TRY(read_note(arena, paths.items[i], &note));
        TRY(in_context(checkpoint_open(arena, note, keys, &opened), "%s", paths.items[i]));
        PUSH(arena, kept, opened);
    }
    return ok();
}

static Result feed_file(Cli *cli, const char *path, Verifier *verifier) {
    AUTO_CLOSE int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("%s", path);
    char *piece = NEW_ARRAY(cli->arena, char, PIECE_SIZE);
    AUTO_PROGRESS Progress progress = progress_new("Verifying", fd);
    int64_t done = 0;
    for (ssize_t got; (got = read(fd, piece, PIECE_SIZE)) != 0;) {
        if (got < 0 && errno != EINTR)
            return fail_errno("%s", path);
        if (got < 0)
            continue;
        TRY(verifier_feed(verifier, (Bytes){piece, (size_t)got}));
        done += got;
        progress_show(&progress, done);
    }
    return ok();
}

static Result feed_stream(HttpStream *stream, Verifier *verifier) {
    AUTO_PROGRESS Progress progress = progress_new("Verifying", -1);
    int64_t done = 0;
    for (Bytes piece = BYTES("-"); piece.size; done += (int64_t)piece.size) {
        progress_show(&progress, done);
        TRY(http_read(stream, &piece));
        TRY(verifier_feed(verifier, piece));
    }
    return ok();
}

static Result feed_deployment(Cli *cli, Verifier *verifier) {
    TRY(api_org(cli, &cli->org));
    /* A refusal then comes with its reason. */
    TRY(api_get(cli, "/v1/events?limit=1", NULL));
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply reply;
    TRY(api_stream(cli, api_path(cli, "/v1/ledger/export?org=%s", cli->org), 5 * MINUTE_MS, &stream));
    TRY(http_await_reply(stream, &reply));
    if (reply.status != 200)
        return fail(REASON_UNAVAILABLE, "the gateway answered the export with HTTP %d", reply.status);
    TRY(feed_stream(stream, verifier));
    int waiting = 0;
    if (!isatty(STDIN_FILENO) && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0)
        print_notice(cli,
                     "This was the deployment's ledger. To verify what is on stdin, give - as the file.");
    return ok();
}

static Result verify(Cli *cli) {
    const Options *options = cli->options;
    PublicKeys keys;
    Checkpoints kept = {0};
    TRY(ledger_keys(cli, options->keys, &keys));
    TRY(read_kept(cli->arena, options->checkpoints, keys, &kept));
    Verifier *verifier = verifier_new(cli->arena, keys, kept);
    TRY(cli->words.count ? feed_file(cli, cli->words.items[0], verifier) : feed_deployment(cli, verifier));
    Verified verified;
    TRY(verifier_finish(verifier, &verified));
    if (!cli->words.count && !text_equal(verified.org, cli->org))
        return fail(REASON_LEDGER_INVALID, "the gateway sent the ledger of %s", verified.org);

    const char *root = base64_encode(cli->arena, hash_bytes(&verified.last.root));
    Json *outcome = json_new_object(cli->arena);
    json_set_bool(outcome, "verified", true);
    json_set_text(outcome, "org", verified.org);
    json_set_text(outcome, "origin", verified.last.origin);
    json_set_int(outcome, "size", verified.last.size);
    json_set_text(outcome, "root", root);
    json_set_int(outcome, "restores", verified.restores);
    json_set_int(outcome, "keptCheckpoints", (int64_t)kept.count);
    print_outcome(cli, outcome, "The ledger of %s verifies: %ld events, with the root %s%s.", verified.org,
                  verified.last.size, root, kept.count ? ", and it holds to what you kept" : "");
    if (verified.restores)
        print_notice(cli, "Restores declared: %ld. See `capgate events --type " EPOCH_EVENT "`.",
                     verified.restores);
    return ok();
}

static const Flag verify_flags[] = {
    LEDGER_KEY_FLAG(Options),
    {"checkpoint", FLAG_TEXTS, offsetof(Options, checkpoints), "FILE",
     "One kept elsewhere, which the ledger must still contain."},
    {0},
};
static const Flag epoch_flags[] = {
    {"comment", FLAG_TEXT, offsetof(Options, comment), "TEXT", "What was restored, and why.",
     .required = true},
    {0},
};

const Command ledger_command = {
    "ledger",
    "Export an org's ledger, and prove that nobody edited it.",
    .subcommands =
        (const Command[]){
            {"export", "Print every event, with the checkpoints over them, as JSON lines.", export,
             .examples = "capgate ledger export --org acme > acme.jsonl"},
            {"verify", "Check an export, or without a file the deployment's ledger.", verify, "[FILE]",
             FLAGS(verify_flags, Options),
             .details = "FILE may be - for stdin. With a file and --trust it needs no gateway.",
             .examples =
                 "capgate ledger verify acme.jsonl --trust ledger.key.pub --checkpoint january.checkpoint"},
            {"checkpoint", "Print the newest signed checkpoint, to keep elsewhere.", checkpoint,
             .examples = "capgate ledger checkpoint > january.checkpoint"},
            {"new-epoch", "Declare that the database was restored from a backup.", new_epoch,
             FLAGS(epoch_flags, Options), .details = "Run it for each org, and for the org `system`.",
             .examples =
                 "capgate ledger new-epoch --org acme --comment 'Restored from the backup of 5 January.'"},
            {0},
        },
};
