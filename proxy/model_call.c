#include "proxy/model_call.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum { NESTING_MAX = 24, SHOWN_MAX = 64, MODEL_NAME_MAX = 128, CHOICES_MAX = 128 };
/* Providers scale an image down, so its tokens do not grow with its bytes. */
enum { IMAGE_TOKENS_MAX = 40000 };
/* All that a model reads at once. A small file, being compressed, can fill it. */
enum { CONTEXT_TOKENS_MAX = 1 << 20 };
#define OUTPUT_LIMIT_MAX INT64_C(1000000000)

typedef struct {
    Arena *arena;
    const Tool *tool;
    const ModelAllowance *more;
    const ModelProvider *provider;
    int64_t image_excess; /* what estimate_tokens() counts for images beyond their most */
    int64_t image_growth; /* by how much their most is more than their bytes */
    bool has_file;
} Admission;

/* Where a value is in the body. */
typedef struct Place {
    const struct Place *around; /* NULL for a member of the body itself */
    JsonMember member;
    size_t index;
    int depth;
} Place;

static Place place_within(const Place *around, size_t index) {
    return (Place){around, around->member.value->items[index], index, around->depth + 1};
}

static const char *shown(Arena *arena, Bytes text) {
    return text_printable(arena, bytes_slice(text, 0, SHOWN_MAX));
}

static const char *place_text(Arena *arena, const Place *place) {
    const char *text = "";
    for (; place; place = place->around)
        text = place->member.key.data ? text_format(arena, "%s%s%s", place->around ? "." : "",
                                                    shown(arena, place->member.key), text)
                                      : text_format(arena, "[%zu]%s", place->index, text);
    return text;
}

static Result refuse(const Admission *admission, const char *where, Bytes name, const char *setting) {
    return fail(REASON_TOOL_NOT_ALLOWED,
                "%s: the model profile %s does not allow \"%s\". Leave it out, or have an operator add it to "
                "profile.%s.",
                where, admission->tool->name, shown(admission->arena, name), setting);
}

static bool is_listed(const char *const *defaults, Texts more, Bytes name) {
    return strlen(name.data) == name.size &&
           (model_list_has(texts_of(defaults), name.data) || model_list_has(more, name.data));
}

/* Words take about a token for three letters or fewer; any other byte may be a token of its own. */
static int64_t estimate_tokens(Bytes text) {
    int64_t wordy = 0;
    for (size_t i = 0; i < text.size; i++)
        wordy += ((unsigned char)((text.data[i] | ' ') - 'a') < 26) + (text.data[i] == ' ');
    return (int64_t)text.size - wordy + (wordy + 2) / 3;
}

/* Tools and content. Some servers read a member's name in any letter case, so these checks do too.
 * Some also take other letters for these, or end a name at a NUL, so a name must be plain. */

typedef enum { AS_CONTENT, AS_TOOL } Reading;

static bool is_plain(Bytes key) {
    return strlen(key.data) == key.size && name_is_plain(key.data, SHOWN_MAX, "-_");
}

static Result check_type(const Admission *admission, const Place *place, Reading reading, Bytes type) {
    const ModelProvider *provider = admission->provider;
    if (!type.data)
        return fail(REASON_INVALID_REQUEST, "%s: needs a type, as a string.",
                    place_text(admission->arena, place));
    if (reading == AS_TOOL ? is_listed(provider->tool_types, admission->more->tool_types, type)
                           : is_listed(provider->content_types, admission->more->content_types, type))
        return ok();
    return refuse(admission, place_text(admission->arena, place), type,
                  reading == AS_TOOL ? "allow.toolTypes" : "allow.contentTypes");
}

static bool key_among(Bytes key, Texts names) {
    for (size_t i = 0; i < names.count; i++)
        if (bytes_is_any_case(key, names.items[i]))
            return true;
    return false;
}

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS_AND_DIGITS CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789"

static bool is_base64(Bytes text) {
    return text.data && strspn(text.data, LETTERS_AND_DIGITS "+/-_=\r\n") == text.size;
}

/* In the one form that no reader of URLs can find a host in. */
static bool is_data_url(Bytes url) {
    if (!bytes_starts_with(url, "data:"))
        return false;
    Bytes rest = bytes_slice(url, strlen("data:"), SIZE_MAX);
    size_t head = strspn(rest.data, LETTERS_AND_DIGITS "/+-._;=");
    return rest.data[head] == ',' && is_base64(bytes_slice(rest, head + 1, SIZE_MAX));
}

static bool key_ends_with(Bytes key, const char *end) {
    return key.size >= strlen(end) &&
           bytes_is_any_case(bytes_slice(key, key.size - strlen(end), SIZE_MAX), end);
}

static void note_media(Admission *admission, Bytes data, bool is_image) {
    admission->has_file |= !is_image;
    if (!is_image)
        return;
    int64_t tokens = estimate_tokens(data);
    admission->image_excess += MAX(tokens - IMAGE_TOKENS_MAX, 0);
    admission->image_growth += IMAGE_TOKENS_MAX - (int64_t)data.size;
}

/* A member of some content that may tell the provider where to get it. */
static Result check_source(Admission *admission, const Place *place) {
    Bytes key = place->member.key;
    const Json *value = place->member.value, *holder = place->around->member.value;
    if (key_among(key, TEXTS("file_id", "file_ids", "audio")))
        return check_type(admission, place, AS_CONTENT, BYTES("file_id"));
    /* The address in a result says where it came from. */
    const char *type = json_get_text(holder, "type");
    bool file_data = bytes_is_any_case(key, "file_data"),
         data = bytes_is_any_case(key, "data") &&
                (text_equal(type, "base64") || bytes_is_any_case(place->around->member.key, "input_audio")),
         address =
             (key_ends_with(key, "url") || key_ends_with(key, "uri")) &&
             !texts_contain(TEXTS("web_search_result", "web_fetch_result", "computer_call_output"), type);
    if (!file_data && !data && !address)
        return ok();
    bool wrapped = value->type == JSON_OBJECT && value->count == (json_get(value, "detail") ? 2 : 1);
    Bytes given = json_bytes(wrapped ? json_get(value, "url") : value);
    note_media(admission, given,
               address ? bytes_starts_with(given, "data:image/")
                       : data && text_starts_with(json_get_text(holder, "media_type"), "image/"));
    if (is_data_url(given) || (!address && is_base64(given)))
        return ok();
    return check_type(admission, place, AS_CONTENT, BYTES("url"));
}

static Result check_typed(Admission *admission, const Place *place, Reading reading);

static Result check_member(Admission *admission, const Place *place, Reading reading) {
    Bytes key = place->member.key;
    if (!is_plain(key))
        return fail(REASON_INVALID_REQUEST,
                    "%s: a member's name may have only ASCII letters, digits, - and _.",
                    place_text(admission->arena, place));
    if (place->member.value->type == JSON_NULL)
        return ok();
    if (bytes_is_any_case(key, "type"))
        return check_type(admission, place, reading, json_bytes(place->member.value));
    if (key_among(key, TEXTS("tools", "allowed_tools", "definition", "environment")))
        return check_typed(admission, place, AS_TOOL);
    if (reading == AS_TOOL)
        return ok();
    if (key_among(key, TEXTS("content", "output", "source", "summary", "file", "input_audio", "tool",
                             "tool_changes")))
        return check_typed(admission, place, AS_CONTENT);
    return check_source(admission, place);
}

/* One tool or piece of content, or a list of them. */
static Result check_typed(Admission *admission, const Place *place, Reading reading) {
    const Json *value = place->member.value;
    if (place->depth > NESTING_MAX)
        return fail(REASON_INVALID_REQUEST, "The body's content is nested more than %d deep.", NESTING_MAX);
    if (reading == AS_TOOL && value->type == JSON_STRING &&
        !key_among(place->member.key, TEXTS("definition", "environment")))
        return check_type(admission, place, reading, value->text);
    if (value->type == JSON_OBJECT && json_type(json_get(value, "type")) <= JSON_NULL) {
        if (reading == AS_TOOL && !bytes_is(place->member.key, "allowed_tools"))
            TRY(check_type(admission, place, reading, bytes_of(admission->provider->default_tool_type)));
        else if (reading == AS_CONTENT && place->depth <= 1 &&
                 !json_get_text(value, "role")) /* the provider looks it up by its id */
            TRY(check_type(admission, place, reading, BYTES("item_reference")));
    }
    for (size_t i = 0; i < json_count(value); i++) {
        Place inner = place_within(place, i);
        TRY(value->type == JSON_ARRAY ? check_typed(admission, &inner, reading)
                                      : check_member(admission, &inner, reading));
    }
    return ok();
}

/* A choice may name one of the provider's tools that the body does not list. */
static Result check_tool_choice(Admission *admission, const Place *place) {
    const Json *choice = place->member.value;
    Texts modes = TEXTS("auto", "any", "none", "required", "tool", "allowed_tools");
    if (choice->type != JSON_OBJECT)
        return texts_contain(modes, json_text(choice)) ? ok() : check_typed(admission, place, AS_TOOL);
    for (size_t i = 0; i < choice->count; i++) {
        Place inner = place_within(place, i);
        if (!texts_contain(modes, json_text(inner.member.value)))
            TRY(check_member(admission, &inner, AS_TOOL));
    }
    return ok();
}

static Result check_members(Admission *admission, const ModelEndpoint *endpoint, const Json *body) {
    for (size_t i = 0; i < body->count; i++) {
        Place place = {.member = body->items[i]};
        Bytes key = place.member.key;
        const Json *value = place.member.value;
        bool turned_off = value->type == JSON_BOOL && !value->truth &&
                          (bytes_is(key, "store") || bytes_is(key, "background"));
        /* In another letter case, a null could undo a member that was checked. */
        bool left_out = value->type == JSON_NULL && is_plain(key) && !strpbrk(key.data, CAPITALS);
        if (left_out || turned_off)
            continue;
        if (!is_listed(endpoint->members, admission->more->members, key))
            return refuse(admission, "body", key, "allow.members");
        if (key_among(key, TEXTS("input", "messages", "system", "instructions")))
            TRY(check_typed(admission, &place, AS_CONTENT));
        else if (bytes_is(key, "tools"))
            TRY(check_typed(admission, &place, AS_TOOL));
        else if (bytes_is(key, "tool_choice"))
            TRY(check_tool_choice(admission, &place));
    }
    return ok();
}

static Result check_model(const Admission *admission, const char *model) {
    if (!model || !name_is_plain(model, MODEL_NAME_MAX, "-_.:/@[]"))
        return fail(REASON_INVALID_REQUEST, "model: must be a model's name.");
    Texts listed = admission->tool->profile->models;
    /* These search the web without being offered a tool. */
    bool searches = strcasestr(model, "search") || strcasestr(model, ":online");
    bool allowed =
        searches ? texts_contain(listed, model) : listed.count == 0 || model_list_has(listed, model);
    return allowed ? ok() : refuse(admission, "model", bytes_of(model), "models");
}

/* What it may cost. */

/* Raises *most to the member's value, if there is one. */
static Result read_count(const Json *body, const char *name, int64_t max, int64_t *most) {
    const Json *value = json_get(body, name);
    int64_t count = 0;
    if (json_type(value) > JSON_NULL && (!json_to_int(value, &count) || count < 0 || count > max))
        return fail(REASON_INVALID_REQUEST, "%s: must be a whole number from 0 to %" PRId64 ".", name, max);
    *most = count > *most ? count : *most;
    return ok();
}

static Result read_limits(const Admission *admission, const ModelEndpoint *endpoint, const Json *body,
                          ModelCall *model) {
    int64_t fallback = admission->tool->profile->default_output_tokens;
    TRY(read_count(body, "n", CHOICES_MAX, &model->choices));
    bool has_zero = false;
    for (const char *const *name = endpoint->output_limits; *name; name++) {
        TRY(read_count(body, *name, OUTPUT_LIMIT_MAX, &model->output_tokens));
        has_zero |= json_int_or(json_get(body, *name), -1) == 0;
    }
    if (model->output_tokens > 0 && !has_zero)
        return ok();
    /* Some servers take 0 for no limit, so the default is reserved for it, but the call keeps its word. */
    model->output_tokens = MAX(model->output_tokens, fallback ? fallback : endpoint->default_output_tokens);
    const char *name = endpoint->output_limits[0];
    model->limit_member = name && json_type(json_get(body, name)) <= JSON_NULL ? name : NULL;
    return ok();
}

static void amend_body(const Admission *admission, const ModelEndpoint *endpoint, const Json *body,
                       Call *call, ModelCall *model) {
    Arena *arena = admission->arena;
    bool would_store = endpoint->stores_unless_told && json_type(json_get(body, "store")) <= JSON_NULL &&
                       !model_list_has(admission->more->members, "store");
    const Json *options = json_get(body, "stream_options");
    model->usage_unasked = endpoint->streams_usage_if_asked && json_truth(json_get(body, "stream")) &&
                           !json_truth(json_get(options, "include_usage"));
    bool null_limit = model->limit_member && json_get(body, model->limit_member);
    if (!would_store && !model->usage_unasked && !null_limit)
        return;
    Json *amended = json_clone_top(arena, body);
    if (would_store)
        json_set_bool(amended, "store", false);
    if (null_limit)
        json_remove(amended, model->limit_member);
    if (model->usage_unasked) {
        Json *asking =
            json_type(options) == JSON_OBJECT ? json_clone_top(arena, options) : json_new_object(arena);
        json_set_bool(asking, "include_usage", true);
        json_set(amended, "stream_options", asking);
    }
    call->body = json_compact(arena, amended);
}

Bytes model_body_limited(Arena *arena, const Call *call, int64_t output_tokens) {
    /* It is an object with at least one member. */
    const char *end = memrchr(call->body.data, '}', call->body.size);
    return bytes_of(text_format(arena, "%.*s,\"%s\":%" PRId64 "}", (int)(end - call->body.data),
                                call->body.data, call->model->limit_member, output_tokens));
}

/* The request's head. */

/* *found is NULL for a path that only the profile names. */
static Result find_endpoint(const Admission *admission, const Call *call, const ModelEndpoint **found) {
    const char *base = admission->tool->base.path;
    const char *path = call->url.path + strlen(base) - text_ends_with(base, "/");
    const char *bare = text_starts_with(path, "/v1/") ? path + strlen("/v1") : path;
    bool plain =
        name_is_plain(path, OP_URL_MAX, "/-_.:") && !strstr(path, "//") && !text_ends_with(path, "/");
    for (*found = admission->provider->endpoints; plain && (*found)->method; ++*found)
        if (text_equal((*found)->method, call->method) && model_list_has(TEXTS((*found)->path), bare))
            return ok();
    *found = NULL;
    if (plain && model_list_has(admission->more->paths, path))
        return ok();
    return refuse(admission, call->method, bytes_of(path), "allow.paths");
}

static Result check_query(const Admission *admission, const char *query) {
    Texts known = TEXTS("beta", "limit", "after_id", "before_id", "client_version", "api-version");
    Bytes rest = bytes_of(query);
    for (Bytes pair; query && bytes_split(&rest, '&', &pair);) {
        Bytes name = {pair.data, strcspn(pair.data, "=&")};
        if (pair.size > 0 && (!key_among(name, known) || memchr(pair.data, ';', pair.size)))
            return fail(REASON_TOOL_NOT_ALLOWED,
                        "path: a model profile takes no parameter \"%s\"; leave it out.",
                        shown(admission->arena, key_among(name, known) ? pair : name));
    }
    return ok();
}

/* A header that the profile sets is the operator's choice, and no caller can set it too. */
static Result check_betas(const Admission *admission, HttpHeaders headers) {
    const ModelProvider *provider = admission->provider;
    TextPairs own = admission->tool->profile->headers;
    for (size_t i = 0; i < own.count; i++)
        if (strcasecmp(own.items[i].key, provider->beta_header) == 0)
            return ok();
    for (size_t i = 0; i < headers.count; i++) {
        if (strcasecmp(headers.items[i].name, provider->beta_header) != 0)
            continue;
        Bytes rest = bytes_of(headers.items[i].value);
        for (Bytes part; bytes_split(&rest, ',', &part);) {
            Bytes beta = bytes_copy(admission->arena, bytes_trim(part));
            if (beta.size > 0 && !(name_is_plain(beta.data, SHOWN_MAX, "-_.=") &&
                                   is_listed(provider->betas, admission->more->betas, beta)))
                return refuse(admission, provider->beta_header, beta, "allow.betas");
        }
    }
    return ok();
}

/* The provider must read the body as it was read here. */
static Result label_as_json(Arena *arena, Call *call) {
    if (http_header(call->headers, "Content-Encoding"))
        return fail(REASON_INVALID_REQUEST, "Content-Encoding: a model profile takes no compressed body.");
    HttpHeaders headers = {0};
    for (size_t i = 0; i < call->headers.count; i++)
        if (strcasecmp(call->headers.items[i].name, "Content-Type") != 0)
            PUSH(arena, &headers, call->headers.items[i]);
    PUSH(arena, &headers, (HttpHeader){"Content-Type", "application/json"});
    call->headers = headers;
    return ok();
}

static Result admit_body(Admission *admission, const ModelEndpoint *endpoint, Call *call, Result parsed,
                         const Json *body, ModelCall *model) {
    if (parsed.reason == REASON_TOO_LARGE)
        return parsed;
    if (failed(parsed) || json_type(body) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "body: must be one JSON object, in UTF-8 and not compressed. %s",
                    failed(parsed) ? parsed.message : "");
    TRY(label_as_json(admission->arena, call));
    TRY(check_members(admission, endpoint, body));
    model->model = text_copy(admission->arena, json_get_text(body, "model"));
    TRY(check_model(admission, model->model));
    if (!endpoint->uses_tokens)
        return ok();
    TRY(read_limits(admission, endpoint, body, model));
    amend_body(admission, endpoint, body, call, model);
    return ok();
}

Result model_call_admit(Arena *arena, Call *call, Result parsed, const Json *body) {
    const ToolProfile *profile = call->tool->profile;
    Admission admission = {arena, call->tool, &profile->allow, model_provider(profile->model)};
    const ModelEndpoint *endpoint = NULL;
    TRY(find_endpoint(&admission, call, &endpoint));
    TRY(check_betas(&admission, call->headers));
    if (endpoint)
        TRY(check_query(&admission, call->url.query));
    ModelCall *model = NEW(arena, ModelCall);
    *model = (ModelCall){.choices = 1, .uses_tokens = endpoint ? endpoint->uses_tokens : call->body.size > 0};
    if (endpoint && endpoint->members)
        TRY(admit_body(&admission, endpoint, call, parsed, body, model));
    else if (endpoint && call->body.size > 0)
        return fail(REASON_INVALID_REQUEST, "body: a %s takes none.", call->method);
    if (model->uses_tokens) {
        int64_t most =
            admission.has_file ? CONTEXT_TOKENS_MAX : (int64_t)call->body.size + admission.image_growth;
        model->input_tokens = estimate_tokens(call->body) - admission.image_excess;
        model->input_tokens_max = MAX(model->input_tokens, MIN(most, CONTEXT_TOKENS_MAX));
    }
    call->model = model;
    return ok();
}

Result model_call_parse(Arena *arena, Call *call) {
    Json *body = NULL;
    Result parsed = json_parse(arena, call->body, &body);
    return model_call_admit(arena, call, parsed, body);
}
