/* Lists come a page at a time. */
#include "tests/support/visitor.h"

/* Small pages must add up to exactly the one large page. */
static void assert_paged(const Visitor *reader, const char *member, const char *filter, size_t at_least) {
    Json *whole = answer_with(visit_get(reader, "/v1/%s?limit=1000%s", member, filter), 200);
    const Json *rows = json_get(whole, member);
    cr_assert_null(json_get(whole, "nextCursor"));
    cr_assert_geq(json_count(rows), at_least, "%s", member);
    for (size_t limit = 1; limit <= 2; limit++) {
        size_t seen = 0;
        const char *cursor = NULL;
        do {
            Json *page = answer_with(visit_get(reader, "/v1/%s?limit=%zu%s%s", member, limit, filter,
                                               cursor ? format("&cursor=%s", cursor) : ""),
                                     200);
            const Json *part = json_get(page, member);
            cursor = json_get_text(page, "nextCursor");
            cr_assert(json_count(part) == limit || (!cursor && json_count(part) == 1), "%s", shown(page));
            for (size_t i = 0; i < json_count(part); i++, seen++) {
                cr_assert_lt(seen, json_count(rows));
                cr_assert_str_eq(shown(json_at(part, i)), shown(json_at(rows, seen)));
            }
        } while (cursor);
        cr_assert_eq(seen, json_count(rows), "%s", member);
    }
    const char *const bad[] = {"x", "demo/1/x", format("%s/soon/x", reader->org)};
    for (size_t i = 0; i < 3; i++)
        assert_refused(visit_get(reader, "/v1/%s?cursor=%s", member, bad[i]), "invalid_request", "cursor");
}

Test(paging, gives_each_row_once_even_when_times_are_equal) {
    Stack *stack = stack_org(NULL, NULL);
    const char *org = stack->org;
    Visitor *reader = visitor_as(stack, "auditor");
    stack_sql(stack,
              format("insert into specialists (org, name) values ('%s', 'other');"
                     "insert into manifests select org, sha256(n::text::bytea), case when n < 4 then "
                     "specialist else 'other' end,"
                     " policy_hash, tools_hash, key_id, envelope, created_at, expires_at, n / 3, 'p'"
                     " from manifests, generate_series(1, 6) n where org = '%s';"
                     "update specialists set manifest_hash = sha256('6') where org = '%s' and name = 'other';"
                     "insert into builds select org, sha256(n::text::bytea), specialist, name, build_id, "
                     "manifest_hash, n / 3, 'p'"
                     " from builds, generate_series(1, 5) n where org = '%s'",
                     org, org, org, org));
    stack_sql(stack, format("insert into revocations select '%s', kind, 'a/' || n, null, n / 2, 'p'"
                            " from generate_series(1, 3) n, unnest('{token,key}'::text[]) kind;"
                            "insert into legal_holds select '%s', 'h' || n, null, 'c', 'p', n / 3 from "
                            "generate_series(1, 5) n;"
                            "insert into tokens select org, 't' || n, sha256((org || n)::bytea), 'p', role, "
                            "now_ms() + n / 3, 'p', '{}',"
                            " expires_at from tokens, generate_series(1, 101) n where id = '%s'",
                            org, org, reader->id));
    assert_paged(reader, "manifests", "", 2);
    assert_paged(reader, "manifests", "&history=true", 7);
    assert_paged(reader, "builds", "", 6);
    assert_paged(reader, "revocations", "", 6);
    assert_paged(reader, "holds", "", 5);
    assert_paged(reader, "tokens", "", 102);
    cr_assert_eq(json_count(json_get(visit_get(reader, "/v1/tokens").json, "tokens")), 100);
    assert_mentions(capgate(stack, "token", "list", "--json").out, reader->id);
    cr_assert_eq(json_count(capgate(stack, "token", "list", "--limit", "101").lines), 101);
    cr_assert_eq(json_count(capgate(stack, "manifest", "list", "--limit", "1").lines), 1);
    cr_assert_eq(json_count(capgate(stack, "revoke", "list", "--limit", "2").lines), 2);
    cr_assert_eq(json_count(capgate(stack, "retention", "holds", "--limit", "3").lines), 3);
    assert_refused(visit_get(reader, "/v1/unresolved-ops?cursor=1"), "invalid_request", "cursor");

    /* `manifest renew` publishes between pages, and would never end if it met what it had published. */
    Json *first = answer_with(visit_get(reader, "/v1/manifests?limit=1"), 200);
    assert_exit(
        capgate(stack, "manifest", "renew", "--specialist", text_at(first, "/manifests/0/specialist")), 0);
    Json *rest =
        answer_with(visit_get(reader, "/v1/manifests?cursor=%s", text_at(first, "/nextCursor")), 200);
    cr_assert_eq(json_count(json_get(rest, "manifests")), 1);
    assert_json(rest, "{'manifests':[{'specialist':'other'}]}");
}

Test(paging, goes_on_from_one_org_to_the_next) {
    Stack *stack = stack_org(NULL, NULL);
    const char *other = format("%s-b", stack->org);
    assert_exit(capgate(stack, "org", "create", other), 0);
    Ran made = capgate(stack, "token", "create", "p", "--role", "auditor", "--role",
                       format("%s:auditor", other), "--json");
    Visitor *reader = visitor_person(stack, text_at(made.lines, "/0/token"));
    reader->org = NULL;
    Json *first = answer_with(visit_get(reader, "/v1/tokens?limit=1"), 200);
    assert_json(first, "{'tokens':[{'org':'%s'}]}", stack->org);
    Json *second =
        answer_with(visit_get(reader, "/v1/tokens?limit=1&cursor=%s", text_at(first, "/nextCursor")), 200);
    assert_json(second, "{'tokens':[{'org':'%s'}]}", other);
    cr_assert_null(json_get(second, "nextCursor"));
}
