/* A vendor's Link header: the next link is a part of it, and rewriting keeps each link. */
#include "proxy/links.h"

#include "tests/fuzz/fuzz.h"

static size_t links_in(const char *value) {
    size_t count = 0;
    Bytes rest = bytes_of(value);
    for (WebLink link; link_header_take(&rest, &link);)
        count++;
    return count;
}

static void fuzz(Arena *arena, Bytes input) {
    const char *value = text_from(arena, input), *next = link_header_next(arena, value);
    require(!next || bytes_contains(input, bytes_of(text_format(arena, "<%s>", next))));
    Tool tool = {.auth = {.type = AUTH_QUERY, .name = "key"}};
    require(succeeded(url_parse(arena, "https://vendor.example/api", &tool.base)));
    ProxiedProfile profile = {&tool, &tool.base, "http://link/profiles/p"};
    require(links_in(links_through_proxy(arena, &profile, "link", value)) == links_in(value));
}
