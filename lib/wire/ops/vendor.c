/* tool_call and http_request: one HTTP request, which the gateway itself sends. */
#include "lib/wire/ops/offer.h"
#include "lib/wire/url.h"

static Result check_tool(Arena *arena, void *value) {
    Op *op = value;
    if (!op->body)
        op->body = json_new_object(arena);
    if (json_type(op->body) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "input must be an object of the tool's arguments, not %s",
                    json_type_name(json_type(op->body)));
    return ok();
}

static const Field tool_fields[] = {
    {TEXT_FIELD("tool", Op, tool), .required = true, .min = 1, .max = OP_ID_MAX,
     .help = "The tool's name, from the manifest's allowedTools."},
    {JSON_FIELD("input", Op, body), .help = "An object that fits the tool's input schema."},
    {0},
};

static void offer_tool(OpOffer *offer) {
    Texts names = offer_definitions(offer, false);
    offer->unusable = names.count == 0;
    if (offer->search_tool) {
        buffer_printf(&offer->description, " Find its name and the schema of its input with %s.",
                      offer->search_tool);
    } else {
        buffer_append_text(&offer->description, " Each is also listed under its own name, with its schema.");
        offer_choices(offer, "tool", names);
    }
    json_set_text(json_find(offer->schema, "/properties/input"), "type", "object");
}

const OpSpec tool_call_spec = {
    .help = "Call a vendor through a named tool. The gateway adds the credential.",
    .args = &(const Shape){.size = sizeof(Op), .fields = tool_fields, .check = check_tool},
    .handler = HANDLER_PROXY,
    .network = OP_NETWORK_GATEWAY,
    .calls_servers = true,
    .offer = offer_tool,
};

static Result check_http(Arena *arena, void *value) {
    Op *op = value;
    if (op->body && op->base64.data)
        return fail(REASON_INVALID_REQUEST, "give body or bodyBase64, not both");
    if (op->body_file && (op->body || op->base64.data))
        return fail(REASON_INVALID_REQUEST, "bodyFile takes the place of body and bodyBase64; give one");
    if (op->base64.data)
        op->body = json_new_bytes(arena, op->base64);
    if (!op->tool == !op->url)
        return fail(REASON_INVALID_REQUEST, "give either profile, or url for one of the allowed domains");
    if (op->url && op->url_path)
        return fail(REASON_INVALID_REQUEST, "path goes with a profile; put it in the url");
    if (op->url)
        TRY(in_context(url_parse(arena, op->url, &(Url){0}), "url"));
    if (op->reference) {
        if (op->method || op->url_path || op->headers.count || op->body || op->body_file)
            return fail(REASON_INVALID_REQUEST,
                        "requestRef stands for method, path, headers and body; give it or them");
        return ok();
    }
    op->method = text_upper(arena, op->method ? op->method : "GET");
    if (!name_is_plain(op->method, 20, "-"))
        return fail(REASON_INVALID_REQUEST, "method must be a word such as GET or POST");
    return ok();
}

static const Field http_fields[] = {
    {TEXT_FIELD("profile", Op, tool), .min = 1, .max = OP_ID_MAX,
     .help = "The HTTP profile, from the manifest's allowedTools. It supplies the base URL and credential."},
    {TEXT_FIELD("url", Op, url), .max = OP_URL_MAX,
     .help = "In place of a profile: a whole URL on one of the manifest's allowedDomains."},
    {TEXT_FIELD("requestRef", Op, reference), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "The id of an artifact that holds method, path, headers and body as JSON."},
    {TEXT_FIELD("method", Op, method), .help = "Default GET."},
    {TEXT_FIELD("path", Op, url_path), .max = OP_URL_MAX,
     .help = "The path and query, beneath the profile's base URL."},
    {TEXT_MAP_FIELD("headers", Op, headers), .max = 100,
     .help = "Request headers. Authentication and Host are not yours to set."},
    {JSON_FIELD("body", Op, body), .help = "A string is sent as it is, any other value as JSON."},
    {BASE64_FIELD("bodyBase64", Op, base64), .help = "In place of body: bytes that are not text."},
    {TEXT_FIELD("bodyFile", Op, body_file), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "In place of body: a workspace path or an artifact's id."},
    {TEXT_FIELD("saveAs", Op, save_as), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "A workspace path at which to put a good reply's bytes."},
    {0},
};

static void offer_http(OpOffer *offer) {
    Texts names = offer_definitions(offer, true);
    bool searched = offer->search_tool && names.count > 0;
    if (searched)
        buffer_printf(&offer->description, " Find a profile with %s.", offer->search_tool);
    for (size_t i = 0; !searched && i < json_count(offer->definitions); i++) {
        const Json *definition = json_at(offer->definitions, i);
        const char *name = json_get_text(definition, "name");
        const char *description = json_get_text(definition, "description");
        if (name && texts_contain(names, name))
            buffer_printf(&offer->description, " Profile %s, %s: %s", name,
                          json_compact(offer->arena, json_get(definition, "profile")).data,
                          description ? description : "");
    }
    offer->unusable = names.count == 0 && offer->manifest->allowed_domains.count == 0;
    if (!searched)
        offer_choices(offer, "profile", names);
    offer_list(offer, "`url` may name these hosts", offer->manifest->allowed_domains);
    if (offer->manifest->allowed_domains.count == 0)
        offer_choices(offer, "url", (Texts){0});
}

const OpSpec http_request_spec = {
    .help = "Send one HTTP request, through a named profile or to an allowed domain.",
    .args = &(const Shape){.size = sizeof(Op), .fields = http_fields, .check = check_http},
    .handler = HANDLER_PROXY,
    .network = OP_NETWORK_GATEWAY,
    .offer = offer_http,
};
