/* What an MCP server and its issuer say of themselves. The input is taken as a challenge, and as each
 * document. */
#include "proxy/discovery.h"

#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    BearerChallenge challenge =
        challenge_read(arena, HTTP_HEADERS({"WWW-Authenticate", text_from(arena, input)}));
    require(bytes_of(challenge.scope).size <= input.size);
    if (scopes_valid(challenge.scope))
        require(scopes_cover(scopes_join(arena, "read", challenge.scope), challenge.scope));

    Json *document;
    if (failed(json_parse(arena, input, &document)))
        return;
    Discovery found = {.terms.redirect_uri = "https://gateway.example/back"};
    require(succeeded(url_parse(arena, "https://mcp.example/mcp", &found.server)));
    if (refused(discovery_read_registration(document, "none", &found.terms.client)) ||
        refused(discovery_read_resource(arena, document, &found)) ||
        refused(discovery_read_issuer(arena, document, &found)))
        return;
    Url url;
    require(succeeded(url_parse(arena, found.terms.token_url, &url)) && url.secure);
    require(succeeded(url_parse(arena, consent_url(arena, &found.terms, "ours", (TextPairs){0}), &url)) &&
            url.secure);
    require(bytes_is(url_query_get(arena, url.query, "state"), "ours"));
    require(bytes_is(url_query_get(arena, url.query, "redirect_uri"), found.terms.redirect_uri));
    ConsentTerms kept;
    require(succeeded(shape_parse(arena, &consent_terms_shape,
                                  shape_write(arena, &consent_terms_shape, &found.terms), &kept)));
    require(text_equal(kept.client.id, found.terms.client.id) && scopes_valid(kept.scope));
}
