#include "proxy/links.h"

#include <string.h>
#include <strings.h>

/* Takes what precedes the next separator that is outside quotes, and the separator. */
static Bytes take_until(Bytes *rest, char separator) {
    size_t at = 0;
    for (bool quoted = false; at < rest->size && (quoted || rest->data[at] != separator); at++) {
        if (rest->data[at] == '"')
            quoted = !quoted;
        else if (quoted && rest->data[at] == '\\')
            at++;
    }
    Bytes part = bytes_slice(*rest, 0, at);
    *rest = bytes_slice(*rest, at + 1, rest->size);
    return part;
}

bool link_header_take(Bytes *rest, WebLink *link) {
    while (rest->size > 0 && strchr(", \t", rest->data[0]))
        *rest = bytes_slice(*rest, 1, rest->size);
    const char *end = bytes_starts_with(*rest, "<") ? memchr(rest->data, '>', rest->size) : NULL;
    if (!end)
        return false;
    link->target = (Bytes){rest->data + 1, (size_t)(end - rest->data) - 1};
    *rest = bytes_slice(*rest, link->target.size + 2, rest->size);
    link->parameters = take_until(rest, ',');
    return true;
}

static bool leads_to_next(Bytes parameters) {
    while (parameters.size > 0) {
        Bytes value = take_until(&parameters, ';');
        if (!bytes_is_any_case(bytes_trim(take_until(&value, '=')), "rel"))
            continue;
        value = bytes_trim(value);
        if (value.size >= 2 && value.data[0] == '"')
            value = bytes_slice(value, 1, value.size - 2);
        for (Bytes relation; bytes_split(&value, ' ', &relation);)
            if (bytes_is_any_case(relation, "next"))
                return true;
        return false;
    }
    return false;
}

const char *link_header_next(Arena *arena, const char *value) {
    Bytes rest = bytes_of(value);
    for (WebLink link; link_header_take(&rest, &link);)
        if (leads_to_next(link.parameters))
            return text_from(arena, link.target);
    return NULL;
}

/* What is outside the profile is made absolute, since the program would resolve it against the proxy. */
static const char *lead_back(Arena *arena, const ProxiedProfile *profile, const char *reference) {
    const Tool *tool = profile->tool;
    Url url;
    if (failed(url_resolve(arena, profile->asked, reference, &url)) ||
        !text_equal(url.origin, tool->base.origin))
        return reference;
    const char *fragment = reference + strcspn(reference, "#");
    size_t kept = strlen(tool->base.path) - text_ends_with(tool->base.path, "/");
    if (strncmp(url.path, tool->base.path, kept) == 0 && (url.path[kept] == '/' || !url.path[kept])) {
        url.origin = profile->base;
        url.path += kept;
        /* The gateway adds the credential, and refuses a caller who names its parameter. */
        if (tool->auth.type == AUTH_QUERY)
            url.query = url_query_without(arena, url.query, tool->auth.name);
    }
    return text_format(arena, "%s%s", url_text(arena, &url), fragment);
}

const char *links_through_proxy(Arena *arena, const ProxiedProfile *profile, const char *name,
                                const char *value) {
    if (strcasecmp(name, "Link") == 0) {
        AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
        const char *copied = value;
        Bytes rest = bytes_of(value);
        for (WebLink link; link_header_take(&rest, &link); copied = link.target.data + link.target.size) {
            buffer_append(&out, (Bytes){copied, (size_t)(link.target.data - copied)});
            buffer_append_text(&out, lead_back(arena, profile, text_from(arena, link.target)));
        }
        buffer_append_text(&out, copied);
        return buffer_take(&out, arena).data;
    }
    /* Vendors have headers of their own that hold one whole URL, such as Operation-Location. */
    Url url;
    bool points = texts_contain_any_case(TEXTS("Location", "Content-Location"), name) ||
                  (succeeded(url_parse(arena, value, &url)) && !text_equal(value, url.origin));
    return points ? lead_back(arena, profile, value) : value;
}
