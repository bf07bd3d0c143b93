/* artifact_read, artifact_write, artifact_edit and artifact_list: what the shell does on one path. */
#include "lib/wire/ops/offer.h"

enum { EDITS_MAX = 200 };

static Result check_read(Arena *arena, void *value) {
    Op *op = value;
    if (op->offset > 0 && op->start_line > 0)
        return fail(REASON_INVALID_REQUEST, "give offset or startLine, not both");
    return workspace_file_path(arena, op->path, &op->path);
}

static const Field read_fields[] = {
    {TEXT_FIELD("path", Op, path), .required = true,
     .help = "The file, under input/, output/, logs/ or state/."},
    {INT_FIELD("startLine", Op, start_line), .min = 1, .help = "The line to start at, counted from 1."},
    {INT_FIELD("lineCount", Op, line_count), .min = 1, .help = "The most lines to return."},
    {INT_FIELD("maxBytes", Op, max_output_bytes), .min = 1,
     .help = "The most bytes to return, up to the manifest's maxOutputBytes."},
    {INT_FIELD("offset", Op, offset), .help = "The byte to start at, in place of startLine."},
    {0},
};

static const char *summarise_read(Arena *arena, const Op *op) {
    return text_format(arena, "Read %s", op->path);
}

static void offer_read(OpOffer *offer) {
    buffer_append_text(&offer->description,
                       " A long file comes in parts: go on from `nextLine`. A PNG or JPEG is shown.");
    offer->hints = (OpHints){.read_only = true, .idempotent = true};
}

const OpSpec artifact_read_spec = {
    .help = "Read a file of the run's workspace, or a part of it.",
    .args = &(const Shape){.size = sizeof(Op), .fields = read_fields, .check = check_read},
    .handler = HANDLER_SHELL,
    .workspace = FILES_READ,
    .summary = summarise_read,
    .offer = offer_read,
};

static Result check_write(Arena *arena, void *value) {
    Op *op = value;
    TRY(workspace_file_path(arena, op->path, &op->path));
    if (!!op->content.data + !!op->base64.data + !!op->reference != 1)
        return fail(REASON_INVALID_REQUEST, "give exactly one of content, contentBase64 and contentRef");
    if (op->base64.data)
        op->content = op->base64;
    if (op->content_max && (int64_t)op->content.size > op->content_max)
        return fail(REASON_TOO_LARGE, "the content has %zu bytes, more than maxBytes (%lld)",
                    op->content.size, (long long)op->content_max);
    return ok();
}

static const Field write_fields[] = {
    {TEXT_FIELD("path", Op, path), .required = true,
     .help = "The file to create or replace, under output/, logs/ or state/. Folders are made as needed."},
    {BYTES_FIELD("content", Op, content),
     .help = "The file's text. Give exactly one of content, contentBase64 and contentRef."},
    {BASE64_FIELD("contentBase64", Op, base64), .help = "The file's bytes, in base64."},
    {TEXT_FIELD("contentRef", Op, reference), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "The id of an artifact of this run, whose bytes are copied."},
    {INT_FIELD("maxBytes", Op, content_max), .min = 1, .help = "Refuse content larger than this."},
    {TEXT_FIELD("label", Op, label), .max = 200, .help = "A short name for people to see."},
    {0},
};

static const char *summarise_write(Arena *arena, const Op *op) {
    if (op->reference)
        return text_format(arena, "Copy an earlier file to %s", op->path);
    return text_format(arena, "Write %zu byte%s to %s", op->content.size, op->content.size == 1 ? "" : "s",
                       op->path);
}

static void offer_write(OpOffer *offer) {
    if (!mode_lets_ops_write_output(offer->mode))
        buffer_append_text(&offer->description, " In this run only logs/ can be written.");
    offer->hints = (OpHints){.destructive = offer->has_workdir, .idempotent = true};
}

const OpSpec artifact_write_spec = {
    .help = "Create or replace a file under output/ or logs/.",
    .args = &(const Shape){.size = sizeof(Op), .fields = write_fields, .check = check_write},
    .handler = HANDLER_SHELL,
    .workspace = FILES_WRITE_ONE,
    .summary = summarise_write,
    .offer = offer_write,
};

static Result check_edit(Arena *arena, void *value) {
    Op *op = value;
    return workspace_file_path(arena, op->path, &op->path);
}

static const Shape replacement_shape =
    SHAPE(Replacement,
          {BYTES_FIELD("old", Replacement, old_text), .required = true, .min = 1,
           .help = "Text that is in the file exactly once, with its indentation."},
          {BYTES_FIELD("new", Replacement, new_text), .required = true, .help = "What takes its place."},
          {BOOL_FIELD("all", Replacement, all), .help = "Replace every occurrence of old."});

static const Field edit_fields[] = {
    {TEXT_FIELD("path", Op, path), .required = true, .help = "The file, under output/, logs/ or state/."},
    {OBJECTS_FIELD("edits", Op, edits, &replacement_shape), .required = true, .min = 1, .max = EDITS_MAX,
     .help = "Made in order, each on the result of the one before. If one cannot be made, none is."},
    {0},
};

static const char *summarise_edit(Arena *arena, const Op *op) {
    return text_format(arena, "Make %zu edit%s to %s", op->edits.count, op->edits.count == 1 ? "" : "s",
                       op->path);
}

static void offer_edit(OpOffer *offer) {
    offer_write(offer);
    offer->hints.idempotent = false;
}

const OpSpec artifact_edit_spec = {
    .help = "Change a file by replacing exact pieces of its text. Put all of a file's changes in one call.",
    .args = &(const Shape){.size = sizeof(Op), .fields = edit_fields, .check = check_edit},
    .handler = HANDLER_SHELL,
    .workspace = FILES_WRITE_ONE,
    .combines = OP_BIT(OP_ARTIFACT_READ) | OP_BIT(OP_ARTIFACT_WRITE),
    .summary = summarise_edit,
    .offer = offer_edit,
};

static Result check_list(Arena *arena, void *value) {
    Op *op = value;
    op->path_is_folder = true;
    return workspace_folder_path(arena, op->path ? op->path : "", &op->path);
}

static const Field list_fields[] = {
    {TEXT_FIELD("path", Op, path), .help = "The folder to list. Default: the whole workspace."},
    {INT_FIELD("depth", Op, depth), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "List only this many levels, with links and folders as well as files."},
    {TEXT_FIELD("cursor", Op, cursor), .max = 4 * WORKSPACE_PATH_MAX,
     .help = "The nextCursor of the page before."},
    {0},
};

static const char *summarise_list(Arena *arena, const Op *op) {
    return text_format(arena, "List the files in %s", *op->path ? op->path : "the workspace");
}

static void offer_list_files(OpOffer *offer) {
    buffer_append_text(&offer->description, " Start here to see which files you were given.");
    offer->hints = (OpHints){.read_only = true, .idempotent = true};
}

const OpSpec artifact_list_spec = {
    .help = "List the workspace's files with their sizes and hashes.",
    .args = &(const Shape){.size = sizeof(Op), .fields = list_fields, .check = check_list},
    .handler = HANDLER_SHELL,
    .workspace = FILES_READ,
    .summary = summarise_list,
    .offer = offer_list_files,
};
