#include "gateway/frame/router.h"

#include <stdlib.h>
#include <string.h>

/* In the order in which they win. */
typedef enum { SEGMENT_LITERAL, SEGMENT_PARAMETER, SEGMENT_REST } SegmentKind;

struct Router {
    Routes routes; /* most specific first */
};

/* What follows a slash, up to the next one. */
static Bytes segment_after(const char *slash) {
    return (Bytes){slash + 1, strcspn(slash + 1, "/")};
}

static SegmentKind kind_of(Bytes segment) {
    if (*segment.data != '{')
        return SEGMENT_LITERAL;
    return bytes_contains(segment, BYTES("...")) ? SEGMENT_REST : SEGMENT_PARAMETER;
}

static int by_specificity(const void *left_route, const void *right_route) {
    const char *left = (*(const Route *const *)left_route)->path,
               *right = (*(const Route *const *)right_route)->path;
    for (; *left && *right; left += 1 + segment_after(left).size, right += 1 + segment_after(right).size)
        if (kind_of(segment_after(left)) != kind_of(segment_after(right)))
            return (int)kind_of(segment_after(left)) - (int)kind_of(segment_after(right));
    return (*left != 0) - (*right != 0);
}

Router *router_new(Arena *arena, Routes routes, Listener listener) {
    Router *router = NEW(arena, Router);
    for (size_t i = 0; i < routes.count; i++)
        if (routes.items[i]->listener & listener)
            PUSH(arena, &router->routes, routes.items[i]);
    if (router->routes.count)
        qsort(router->routes.items, router->routes.count, sizeof(const Route *), by_specificity);
    return router;
}

static bool pattern_matches(const char *pattern, const char *path, Bytes parameters[ROUTE_PARAMETERS_MAX]) {
    size_t found = 0;
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        Bytes wanted = segment_after(pattern - 1);
        bool rest = kind_of(wanted) == SEGMENT_REST;
        Bytes segment = rest ? bytes_of(path) : segment_after(path - 1);
        if (found == ROUTE_PARAMETERS_MAX || (!rest && !segment.size))
            return false;
        parameters[found++] = segment;
        pattern += wanted.size;
        path += segment.size;
    }
    if (found < ROUTE_PARAMETERS_MAX)
        parameters[found] = (Bytes){0};
    return !*path;
}

static Result decode_parameters(Arena *arena, const Bytes raw[ROUTE_PARAMETERS_MAX], RouteMatch *match) {
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX && raw[i].data; i++) {
        Bytes decoded;
        if (!percent_decode(arena, raw[i], &decoded) || !utf8_valid(decoded) ||
            memchr(decoded.data, 0, decoded.size))
            return fail(REASON_INVALID_REQUEST, "the path is not percent-encoded UTF-8");
        match->parameters[i] = text_from(arena, decoded);
    }
    return ok();
}

Result router_match(const Router *router, Arena *arena, const char *method, const char *raw_path,
                    RouteMatch *match) {
    *match = (RouteMatch){0};
    Bytes raw[ROUTE_PARAMETERS_MAX] = {{0}};
    for (size_t i = 0; i < router->routes.count; i++) {
        const Route *route = router->routes.items[i];
        if (!pattern_matches(route->path, raw_path, raw))
            continue;
        if (text_equal(route->method, method)) {
            match->route = route;
            return decode_parameters(arena, raw, match);
        }
        if (!texts_contain(match->methods, route->method))
            PUSH(arena, &match->methods, route->method);
    }
    if (match->methods.count)
        return fail(REASON_METHOD_NOT_ALLOWED, "this path takes %s", texts_join(arena, match->methods, ", "));
    return fail(REASON_NOT_FOUND, "this listener has no such path");
}
