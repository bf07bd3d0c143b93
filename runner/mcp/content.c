#include "runner/mcp/content.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/wire/image.h"
#include "runner/mcp/relay.h"
#include "runner/mcp/server.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define IMAGE_MAX (5 * MIB)
/* A model's API refuses every later request of a conversation that holds a larger image. */
enum { IMAGE_SIDE_MAX = 8000 };
enum { ARTIFACTS_SHOWN_MAX = 50, DEPTHS = 16 };

static Json *content_new(Arena *arena, const Json *structured, bool is_error) {
    Json *result = json_new_object(arena);
    json_append(json_set_array(result, "content"),
                JSON_OF(arena, {"type", "text"}, {"text", json_compact(arena, structured).data}));
    json_set(result, "structuredContent", structured);
    json_set_bool(result, "isError", is_error);
    return result;
}

/* Some clients give the model only structuredContent where there is one, so a result with images has none. */
static Json *with_images(Json *result, const Json *blocks, size_t first) {
    for (size_t i = first; i < json_count(blocks); i++) {
        json_append(json_get(result, "content"), json_at(blocks, i));
        json_remove(result, "structuredContent");
    }
    return result;
}

Json *content_with_note(Arena *arena, const Json *result, const char *note) {
    if (json_get(json_get(result, "_meta"), RELAY_OP_KEY))
        return relay_with_note(arena, result, note);
    const Json *blocks = json_get(result, "content");
    Json *shown = NULL;
    if (failed(json_parse(arena, json_bytes(json_get(json_at(blocks, 0), "text")), &shown)))
        return (Json *)result;
    Json *notes = json_get(shown, "notes") ? json_get(shown, "notes") : json_set_array(shown, "notes");
    json_append(notes, json_new_text(arena, note));
    Json *noted = content_new(arena, shown, json_truth(json_get(result, "isError")));
    return with_images(noted, blocks, 1);
}

/* The result names what a stopped op wrote, which may be a whole installation. */
static void unfinished_abridge(Arena *arena, Json *shown) {
    const Json *all = json_find(shown, "/result/unfinished");
    if (json_count(all) <= ARTIFACTS_SHOWN_MAX)
        return;
    Json *result = json_clone(arena, json_get(shown, "result"));
    Json *first = json_set_array(result, "unfinished");
    for (size_t i = 0; i < ARTIFACTS_SHOWN_MAX; i++)
        json_append(first, json_at(all, i));
    json_set_int(result, "moreUnfinished", (int64_t)json_count(all) - ARTIFACTS_SHOWN_MAX);
    json_set(shown, "result", result);
}

static size_t depth_of(const Json *artifact) {
    size_t depth = 0;
    for (const char *at = json_get_text(artifact, "path"); at && *at; at++)
        depth += *at == '/';
    return depth < DEPTHS - 1 ? depth : DEPTHS - 1;
}

/* After an installation, the files near the top say more than the first few of its thousands. */
static size_t depth_shown(const Json *artifacts) {
    size_t counts[DEPTHS] = {0}, files = 0;
    for (size_t i = 0; i < json_count(artifacts); i++)
        counts[depth_of(json_at(artifacts, i))]++;
    for (size_t depth = 1; depth < DEPTHS; files += counts[depth++])
        if (counts[0] + files + counts[depth] > ARTIFACTS_SHOWN_MAX)
            return files ? depth - 1 : depth;
    return DEPTHS;
}

static Json *line_abridge(Arena *arena, const Json *line) {
    Json *shown = json_new_object(arena);
    json_set_from(shown, line, TEXTS("id", "runId", "status", "reason", "message", "result", "warnings"));
    unfinished_abridge(arena, shown);
    const Json *artifacts = json_get(line, "artifacts");
    Json *listed = json_set_array(shown, "artifacts");
    size_t deepest = depth_shown(artifacts);
    for (size_t i = 0; i < json_count(artifacts) && json_count(listed) < ARTIFACTS_SHOWN_MAX; i++)
        if (depth_of(json_at(artifacts, i)) <= deepest)
            json_set_from(json_append_object(listed), json_at(artifacts, i),
                          TEXTS("id", "kind", "path", "size"));
    if (json_count(artifacts) > json_count(listed))
        json_set_int(shown, "moreArtifacts", (int64_t)(json_count(artifacts) - json_count(listed)));
    return shown;
}

Result content_check_image_size(Bytes image) {
    if (image.size > IMAGE_MAX)
        return fail(REASON_TOO_LARGE, "it is over %" PRId64 " MiB", IMAGE_MAX / MIB);
    if (image_longer_side(image) > IMAGE_SIDE_MAX)
        return fail(REASON_TOO_LARGE, "a side has %" PRId64 " pixels, and a model takes at most %d",
                    image_longer_side(image), IMAGE_SIDE_MAX);
    return ok();
}

static Result image_add(Arena *arena, Json *blocks, Bytes image) {
    if (!image_type_of(image))
        return fail(REASON_INVALID_REPLY, "it is neither PNG nor JPEG");
    TRY(content_check_image_size(image));
    json_append(blocks, JSON_OF(arena, {"type", "image"}, {"data", base64_encode(arena, image)},
                                {"mimeType", image_type_names[image_type_of(image)]}));
    return ok();
}

Result content_download(HeldRun *run, Arena *arena, const char *artifact, size_t most, Bytes *content) {
    AUTO_CLOSE int fd = memfd_create("artifact", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno("memfd_create");
    TRY(run_fetch_artifact(run, artifact, &(Transfer){fd, 0, hasher_new()}));
    if (lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno("lseek");
    return fd_read_all(arena, fd, most, content);
}

static Result screenshot_add(HeldRun *run, Arena *arena, Json *blocks, const Json *artifact) {
    const char *id = json_get_text(artifact, "id");
    if (!id || json_int_or(json_get(artifact, "size"), 0) > IMAGE_MAX)
        return fail(REASON_TOO_LARGE, "it is over %" PRId64 " MiB", IMAGE_MAX / MIB);
    Bytes image = {0};
    TRY(content_download(run, arena, id, IMAGE_MAX, &image));
    return image_add(arena, blocks, image);
}

static Bytes decoded_member(Arena *arena, const Json *object, const char *name) {
    Bytes encoded = json_bytes(json_get(object, name)), decoded;
    return encoded.data && base64_decode(arena, encoded, &decoded) ? decoded : BYTES("");
}

bool content_is_image(Arena *arena, const Json *read) {
    Bytes image = decoded_member(arena, read, "contentBase64");
    return (int64_t)image.size == json_int_or(json_get(read, "size"), -1) && image.size <= IMAGE_MAX &&
           image_type_of(image);
}

static bool image_move(Arena *arena, Json *holder, const char *member, Json *blocks, Texts *notes) {
    Result added = image_add(arena, blocks, decoded_member(arena, holder, member));
    if (failed(added))
        PUSH(arena, notes, text_format(arena, "An image cannot be shown: %s.", added.message));
    json_remove(holder, member);
    return succeeded(added);
}

/* Base64 tells a model nothing, so a file that was read whole and an interpreter's charts leave the result.
 */
static void images_move(Arena *arena, Json *result, Json *blocks, Texts *notes) {
    if (content_is_image(arena, result))
        image_move(arena, result, "contentBase64", blocks, notes);
    const Json *charts = json_get(result, "images");
    for (size_t i = 0; i < json_count(charts); i++) {
        Json *chart = json_at(charts, i);
        if (json_type(chart) == JSON_OBJECT)
            json_set_bool(chart, "shown", image_move(arena, chart, "data", blocks, notes));
    }
}

Json *content_of_result(HeldRun *run, Arena *arena, const Json *line, Texts notes) {
    Json *images = json_new_array(arena);
    images_move(arena, json_get(line, "result"), images, &notes);
    const Json *artifacts = json_get(line, "artifacts");
    for (size_t i = 0; i < json_count(artifacts); i++) {
        if (!text_equal(json_get_text(json_at(artifacts, i), "kind"), "screenshot"))
            continue;
        Result added = screenshot_add(run, arena, images, json_at(artifacts, i));
        if (failed(added))
            PUSH(arena, &notes, text_format(arena, "The screenshot cannot be shown: %s.", added.message));
    }
    Json *shown = line_abridge(arena, line);
    if (notes.count > 0)
        json_set(shown, "notes", json_new_texts(arena, notes));
    bool final = op_status_final(result_status(line));
    if (!final)
        json_set_text(shown, "status", "pending");
    bool is_error = result_status(line) != STATUS_OK || json_truth(json_find(line, "/result/isError"));
    return with_images(content_new(arena, shown, final && is_error), images, 0);
}

Json *content_part(Arena *arena, const char *id, const char *part, const Json *page) {
    Json *shown = JSON_OF(arena, {"id", id}, {"status", op_status_names[STATUS_OK]}, {"part", part});
    json_set(shown, "result", page);
    return content_new(arena, shown, false);
}

const char *content_progress(Arena *arena, const Json *latest, int64_t elapsed_ms) {
    const char *approval = json_get_text(latest, "approvalId");
    if (result_is_pending(latest))
        return text_format(arena, "Waiting for the gateway (%s); the op may have happened, or may still",
                           json_get_text(latest, "reason"));
    if (result_status(latest) == STATUS_AWAITING_APPROVAL && approval)
        return text_format(
            arena, "Waiting for a person to decide, in the dashboard or with: capgate approvals approve %s",
            approval);
    const char *state = json_get(latest, "waitingFor")            ? "Waiting for a worker"
                        : result_status(latest) == STATUS_QUEUED  ? "Queued"
                        : result_status(latest) == STATUS_RUNNING ? "Running"
                                                                  : "Under way";
    return text_format(arena, "%s, %" PRId64 " s after the call", state, elapsed_ms / SECOND_MS);
}

Json *content_pending(Arena *arena, const char *id, const Json *latest, const Json *output,
                      const char *progress) {
    Json *shown = JSON_OF(arena, {"id", id}, {"status", "pending"});
    if (result_status(latest) == STATUS_AWAITING_APPROVAL || result_is_pending(latest))
        json_set_from(shown, latest, TEXTS("approvalId", "warning"));
    json_set_text(shown, "message",
                  text_format(arena,
                              "%s. The call goes on. To get its result, call " MCP_WAIT_TOOL " with this id.",
                              progress));
    json_set(shown, "outputSoFar", output);
    return content_new(arena, shown, false);
}

Json *content_of_answer(Arena *arena, const Json *answer) {
    return content_new(arena, answer, false);
}

Json *content_refusal(Arena *arena, Result refusal) {
    Json *shown = JSON_OF(arena, {"status", op_status_names[STATUS_DENIED]},
                          {"reason", reason_name(refusal.reason)}, {"message", refusal.message});
    return content_new(arena, shown, true);
}
