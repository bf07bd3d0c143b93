/* What an operation's successful response says of its tool: what to accept, whether the reply is a file, and
 * how to ask for the next page. */
#include "cli/import/openapi/description.h"

#include "proxy/template.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    const Json *response;
    const char *type;   /* the media type to ask for; NULL if none is named */
    const Json *schema; /* behind any reference */
    bool is_json, is_file;
} Success;

static Result consider_media(Operation *operation, const char *type, const Json *schema, Success *success) {
    TRY(description_spend(operation->description, strlen(type)));
    const char *essence = media_essence(operation->arena, type);
    /* A reply is not checked, so one whose schema cannot be found is no reason to go without the tool. */
    Result followed = description_follow(operation->description, &schema);
    if (followed.reason == REASON_TOO_LARGE)
        return followed;
    bool range = strchr(essence, '*'), bytes = declares_bytes(schema);
    bool is_json = !bytes && (media_is_json(essence) || text_equal(essence, "*/*"));
    /* Its parameters count: Kubernetes also offers application/json;stream=watch. */
    bool plainer = text_equal(type, "application/json") || (text_equal(essence, "application/json") &&
                                                            !text_starts_with(success->type ?: "", essence));
    if (success->type && (!is_json || (success->is_json && !plainer)))
        return ok();
    *success = (Success){success->response, range ? "*/*" : type, schema, is_json,
                         bytes || (!is_json && !media_is_text(essence))};
    return ok();
}

static Result find_success(Operation *operation, Success *success) {
    Description *description = operation->description;
    const Json *responses = json_get(operation->json, "responses");
    const char *status = NULL;
    bool redirects = false;
    TRY(description_spend(description, json_count(responses)));
    for (size_t i = 0; json_type(responses) == JSON_OBJECT && i < responses->count; i++) {
        const char *key = responses->items[i].key.data;
        redirects |= text_equal(key, "302") || text_equal(key, "307");
        if (*key == '2' && (!status || strcmp(key, status) < 0))
            status = key;
    }
    /* A read that only ever redirects is a download from elsewhere. */
    if (!status && redirects && text_equal(operation->method, "GET")) {
        success->is_file = true;
        return ok();
    }
    success->response = json_get(responses, status ?: "default");
    Result followed = description_follow(description, &success->response);
    if (failed(followed))
        return followed.reason == REASON_TOO_LARGE ? followed : ok();
    const Json *content = json_get(success->response, "content"),
               *schema = json_get(success->response, "schema");
    for (size_t i = 0; json_type(content) == JSON_OBJECT && i < content->count; i++)
        TRY(consider_media(operation, content->items[i].key.data, json_get(json_at(content, i), "schema"),
                           success));
    if (description->version != SWAGGER_2 || (!schema && !text_equal(operation->method, "GET")))
        return ok();
    const Json *types = json_get(operation->json, "produces")
                            ?: description_member(description, description->root, BYTES("produces"));
    for (size_t i = 0; i < json_count(types); i++)
        TRY(consider_media(operation, json_text(json_at(types, i)) ?: "*/*", schema, success));
    return json_count(types) ? ok() : consider_media(operation, "application/json", schema, success);
}

/* Whether the name is one of these, whatever its case and punctuation. */
static bool is_named(Bytes name, Texts names) {
    char letters[32];
    size_t size = 0;
    for (size_t i = 0; i < name.size && size < sizeof letters - 1; i++)
        if (isalnum((unsigned char)name.data[i]))
            letters[size++] = (char)tolower((unsigned char)name.data[i]);
    letters[size] = '\0';
    return texts_contain(names, letters);
}

static const QueryInput *query_named(const Operation *operation, Texts names) {
    for (size_t i = 0; i < operation->query.count; i++) {
        const QueryInput *input = &operation->query.items[i];
        if (is_named(bytes_of(input->name), names) && !json_truth(json_get(input->declared, "deprecated")))
            return input;
    }
    return NULL;
}

static const QueryInput *if_counted(const QueryInput *input) {
    return input && (declares_type(input->schema, "integer") || declares_type(input->schema, "number"))
               ? input
               : NULL;
}

/* Where a reply's object says what follows. Each is a pointer, or NULL. */
typedef struct {
    const char *rows, *cursor, *link, *more;
    size_t lists;
} PageMarks;

static Result find_marks(Operation *operation, const Json *schema, const char *within, PageMarks *marks) {
    DeclaredMembers members = {0};
    TRY(operation_members(operation, schema, false, &members));
    for (MapCursor at = {0}; map_next(members.schemas, &at);) {
        const char *name = text_from(operation->arena, at.key);
        const char *pointer = text_format(operation->arena, "%s/%s", within, name);
        const Json *member = at.value;
        if (strpbrk(name, "/~*"))
            continue;
        TRY(description_follow(operation->description, &member));
        const char *format = json_get_text(member, "format");
        bool is_url =
            text_equal(format, "uri") || text_equal(format, "url") || text_ends_with(within, "links");
        if (declares_type(member, "array") && !*within) {
            marks->rows = pointer;
            marks->lists++;
        } else if (declares_type(member, "boolean") &&
                   is_named(at.key, TEXTS("hasmore", "hasnext", "hasnextpage"))) {
            marks->more = pointer;
        } else if (declares_type(member, "string") &&
                   (is_named(at.key, TEXTS("nexturl", "nextlink", "nextpageurl", "nextpageuri")) ||
                    (is_url && is_named(at.key, TEXTS("next", "nextpage"))))) {
            marks->link = pointer;
        } else if (is_named(at.key, TEXTS("nextcursor", "nextpagetoken", "nexttoken", "nextpagecursor",
                                          "endcursor", "continuationtoken", "nextcontinuationtoken"))) {
            marks->cursor = pointer;
        } else if (!*within && is_named(at.key, TEXTS("meta", "metadata", "responsemetadata", "pagination",
                                                      "paging", "pageinfo", "links"))) {
            TRY(find_marks(operation, member, pointer, marks));
        }
    }
    return ok();
}

/* The number of the page that a request gets if it names none. */
static int64_t first_page(const QueryInput *page) {
    const char *about = json_get_text(page->schema, "description") ?: "";
    bool from_zero = strcasestr(about, "zero") || strstr(about, "0-") || strstr(about, "at 0") ||
                     strstr(about, "from 0") || json_int_or(json_get(page->schema, "minimum"), 1) == 0;
    return json_int_or(json_get(page->schema, "default"), from_zero ? 0 : 1);
}

static Result add_paging(Operation *operation, const Success *success) {
    Arena *arena = operation->arena;
    const QueryInput *page = query_named(operation,
                                         TEXTS("page", "pagenumber", "pagenum", "pageno", "pageindex")),
                     *offset = query_named(operation, TEXTS("offset", "skip", "startat", "pageoffset")),
                     *cursor = query_named(operation, TEXTS("cursor", "after", "pagetoken", "nexttoken",
                                                            "nextpagetoken", "startcursor", "pagecursor",
                                                            "pageafter", "continuationtoken")),
                     *last_id = query_named(operation, TEXTS("startingafter"));
    const QueryInput *linked = page ?: cursor ?: offset ?: if_counted(query_named(operation, TEXTS("since")));
    const QueryInput *counted = if_counted(page) ?: if_counted(offset);
    if (!linked && !last_id)
        return ok();
    const Json *headers = json_get(success->response, "headers");
    bool has_link = json_get(headers, "Link") || json_get(headers, "link");
    PageMarks marks = {0};
    if (declares_type(success->schema, "array"))
        marks = (PageMarks){.rows = "", .lists = 1};
    Result found = marks.lists ? ok() : find_marks(operation, success->schema, "", &marks);
    if (failed(found))
        return found.reason == REASON_TOO_LARGE ? found : ok();
    Json *paging = NULL;
    /* Beside a token, a page's number is only a label. */
    if (cursor && is_named(bytes_of(cursor->name), TEXTS("pagetoken")))
        linked = cursor;
    if (linked && (has_link || (marks.link && !marks.cursor))) {
        paging = JSON_OF(arena, {"style", "link"}, {"start", linked->input},
                         {"next", has_link ? NULL : marks.link});
    } else if (marks.cursor && (cursor || (page && page != counted))) {
        paging =
            JSON_OF(arena, {"style", "cursor"}, {"start", (cursor ?: page)->input}, {"next", marks.cursor});
    } else if (last_id && marks.more && marks.lists == 1) {
        paging = JSON_OF(arena, {"style", "cursor"}, {"start", last_id->input},
                         {"next", text_format(arena, "%s/*/id", marks.rows)});
    } else if (counted && marks.lists == 1) {
        /* No `size`: a vendor may cap it, and a short page would then pass for the last. */
        paging = JSON_OF(arena, {"style", counted == page ? "page" : "offset"}, {"start", counted->input},
                         {"rows", marks.rows});
        json_set_int(counted->schema, "default",
                     counted == page ? first_page(page)
                                     : json_int_or(json_get(counted->schema, "default"), 0));
    } else {
        return ok();
    }
    json_set_text(paging, "more", marks.more);
    json_set(operation->request, "paging", paging);
    return ok();
}

Result operation_add_reply(Operation *operation) {
    Arena *arena = operation->arena;
    Success success = {0};
    TRY(find_success(operation, &success));
    if (success.is_file && !text_equal(operation->method, "HEAD")) {
        const char *input =
            operation_add_input(operation, "saveAs", "reply", JSON_OF(arena, {"type", "string"}),
                                "A path in the workspace at which to put the file.", false);
        json_set(operation->tool, "reply", JSON_OF(arena, {"saveAs", template_place(arena, input)}));
        return ok();
    }
    if (success.type && !text_equal(success.type, "application/json") && !strpbrk(success.type, "{}*"))
        json_set_text(operation_group(operation, "headers"), "Accept", success.type);
    return text_equal(operation->method, "GET") && success.is_json ? add_paging(operation, &success) : ok();
}
