#include "gateway/frame/router.h"

#include <stdlib.h>
#include <string.h>

/* In the order in which they win. */
typedef enum { SEGMENT_LITERAL, SEGMENT_PARAMETER, SEGMENT_REST } SegmentKind;

typedef struct {
    SegmentKind kind;
    Bytes text;
} Segment;

typedef struct {
    const Route *route;
    LIST(Segment) segments;
} Pattern;

struct Router {
    LIST(Pattern) patterns; /* most specific first */
};

/* What follows a slash, up to the next one. */
static Bytes segment_after(const char *slash) {
    return (Bytes){slash + 1, strcspn(slash + 1, "/")};
}

static Pattern pattern_of(Arena *arena, const Route *route) {
    Pattern pattern = {.route = route};
    for (const char *at = route->path; *at == '/';) {
        Segment segment = {SEGMENT_LITERAL, segment_after(at)};
        if (bytes_starts_with(segment.text, "{"))
            segment.kind = bytes_contains(segment.text, BYTES("...")) ? SEGMENT_REST : SEGMENT_PARAMETER;
        PUSH(arena, &pattern.segments, segment);
        at += 1 + segment.text.size;
    }
    return pattern;
}

static int by_specificity(const void *left_pattern, const void *right_pattern) {
    const Pattern *left = left_pattern, *right = right_pattern;
    for (size_t i = 0; i < left->segments.count && i < right->segments.count; i++)
        if (left->segments.items[i].kind != right->segments.items[i].kind)
            return (int)left->segments.items[i].kind - (int)right->segments.items[i].kind;
    return (int)left->segments.count - (int)right->segments.count;
}

Router *router_new(Arena *arena, Routes routes, Listener listener) {
    Router *router = NEW(arena, Router);
    for (size_t i = 0; i < routes.count; i++)
        if (routes.items[i]->listener & listener)
            PUSH(arena, &router->patterns, pattern_of(arena, routes.items[i]));
    if (router->patterns.count)
        qsort(router->patterns.items, router->patterns.count, sizeof(Pattern), by_specificity);
    return router;
}

static bool pattern_matches(const Pattern *pattern, const char *path,
                            Bytes parameters[ROUTE_PARAMETERS_MAX]) {
    size_t found = 0;
    for (size_t i = 0; i < pattern->segments.count; i++) {
        const Segment *wanted = &pattern->segments.items[i];
        if (*path != '/')
            return false;
        Bytes segment = wanted->kind == SEGMENT_REST ? bytes_of(path + 1) : segment_after(path);
        path += 1 + segment.size;
        if (wanted->kind == SEGMENT_LITERAL) {
            if (!bytes_equal(segment, wanted->text))
                return false;
        } else if (found == ROUTE_PARAMETERS_MAX || (wanted->kind == SEGMENT_PARAMETER && !segment.size)) {
            return false;
        } else {
            parameters[found++] = segment;
        }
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
    for (size_t i = 0; i < router->patterns.count; i++) {
        const Pattern *pattern = &router->patterns.items[i];
        if (!pattern_matches(pattern, raw_path, raw))
            continue;
        if (text_equal(pattern->route->method, method)) {
            match->route = pattern->route;
            return decode_parameters(arena, raw, match);
        }
        if (!texts_contain(match->methods, pattern->route->method))
            PUSH(arena, &match->methods, pattern->route->method);
    }
    if (match->methods.count)
        return fail(REASON_METHOD_NOT_ALLOWED, "this path takes %s", texts_join(arena, match->methods, ", "));
    return fail(REASON_NOT_FOUND, "this listener has no such path");
}
