#include "gateway/auth/roles.h"

#include "gateway/auth/cookies.h"
#include "tests/support/check.h"

enum { EXPIRY = 1000 };

static Caller person_of(const HeldRole *roles, size_t count) {
    StoredToken token = {
        .id = "token_1", .person = "ada", .expires_at = EXPIRY, .roles = {(HeldRole *)roles, count}};
    return person_from_token(test_arena(), &token, hash_of(BYTES("secret")));
}
#define PERSON(...) person_of((HeldRole[]){__VA_ARGS__}, COUNT(((HeldRole[]){__VA_ARGS__})))

static Request *request_of(Caller caller, OrgScope scope, uint32_t allowed) {
    Route *route = NEW(test_arena(), Route);
    *route = (Route){.method = "GET", .path = "/v1/things", .allowed = allowed, .scope = scope};
    Request *request = NEW(test_arena(), Request);
    *request = (Request){.arena = test_arena(), .route = route, .caller = caller};
    return request;
}

Test(roles, a_token_stands_until_it_expires_or_its_last_role_is_revoked) {
    Caller partly = PERSON({"acme", "admin", .revoked = true}, {"beta", "ops"});
    assert_ok(person_check_standing(&partly, EXPIRY - 1));
    assert_fails(person_check_standing(&partly, EXPIRY), REASON_UNAUTHENTICATED, "expired");
    cr_assert_eq(caller_role_in(&partly, "acme"), ROLE_NONE);
    cr_assert_eq(caller_role_in(&partly, "beta"), ROLE_OPS);
    Caller wholly = PERSON({"acme", "admin", .revoked = true}, {SYSTEM_ORG, "admin", .revoked = true});
    assert_fails(person_check_standing(&wholly, 0), REASON_REVOKED, "revoked this token");
}

Test(roles, a_role_that_this_build_does_not_know_allows_nothing) {
    Caller person = PERSON({"acme", "emperor"});
    assert_fails(request_choose_orgs(request_of(person, ONE_ORG, UINT32_MAX), NULL), REASON_NOT_FOUND,
                 "no role");
    assert_fails(request_choose_orgs(request_of(person, NO_ORG, UINT32_MAX), NULL), REASON_FORBIDDEN,
                 "none of");
}

Test(roles, each_refusal_of_an_org_has_its_reason) {
    Caller person = PERSON({"acme", "ops"}, {"beta", "auditor"});
    assert_ok(request_choose_orgs(request_of(person, ONE_ORG, ALLOW_OPS), "acme"));
    assert_fails(request_choose_orgs(request_of(person, ONE_ORG, ALLOW_OPS), "beta"), REASON_FORBIDDEN,
                 "the role auditor may not");
    assert_fails(request_choose_orgs(request_of(person, ONE_ORG, ALLOW_OPS), "gamma"), REASON_NOT_FOUND,
                 "no role");
    assert_fails(request_choose_orgs(request_of(person, ONE_ORG, ALLOW_OPS), SYSTEM_ORG), REASON_NOT_FOUND,
                 "no role");
    assert_fails(request_choose_orgs(request_of(person, ONE_ORG, ALLOW_OPS), NULL), REASON_INVALID_REQUEST,
                 "reaches 2 orgs");
}

/* Over every role in two orgs and the system org, every set of allowed roles, every scope and every ?org=. */
Test(roles, a_request_enters_only_orgs_in_which_its_role_may_use_the_route) {
    enum { ROLES = ROLE_PROVISIONER + 1 };
    const char *const orgs[] = {"acme", "beta", SYSTEM_ORG};
    const char *const asked[] = {NULL, EVERY_ORG, "acme", "beta", SYSTEM_ORG, "gamma"};
    const OrgScope scopes[] = {ONE_ORG, MANY_ORGS, NO_ORG, WHOLE_DEPLOYMENT};
    size_t admitted = 0;
    for (unsigned each = 0; each < ROLES * ROLES * ROLES; each++) {
        const unsigned roles[] = {each % ROLES, each / ROLES % ROLES, each / ROLES / ROLES};
        HeldRole held[3];
        for (size_t i = 0; i < COUNT(held); i++)
            held[i] = (HeldRole){orgs[i], roles[i] ? role_names[roles[i]] : "admin", .revoked = !roles[i]};
        Caller person = person_of(held, COUNT(held));
        for (uint32_t allowed = 0; allowed < 1U << ROLES; allowed += ALLOW_OPS) {
            Texts may = {0};
            for (size_t i = 0; i < COUNT(orgs); i++)
                if (roles[i] == ROLE_ADMIN || (roles[i] && allowed >> roles[i] & 1))
                    PUSH(test_arena(), &may, orgs[i]);
            for (size_t n = 0; n < COUNT(scopes) * COUNT(asked); n++) {
                Route route = {
                    .method = "GET", .path = "/", .allowed = allowed, .scope = scopes[n % COUNT(scopes)]};
                Request request = {.arena = test_arena(), .route = &route, .caller = person};
                if (failed(request_choose_orgs(&request, asked[n / COUNT(scopes)])))
                    continue;
                admitted++;
                Texts entered = request_orgs_and_system(&request);
                bool sound = may.count > 0 && (route.scope != ONE_ORG || request.org);
                for (size_t i = 0; i < request.orgs.count; i++)
                    sound &= texts_contain(may, request.orgs.items[i]);
                for (size_t i = 0; i < entered.count; i++)
                    sound &= texts_contain(may, entered.items[i]);
                sound &= succeeded(request_enter_system(&request, allowed)) == texts_contain(may, SYSTEM_ORG);
                if (!sound)
                    cr_assert_fail("roles %u, allowed %u, case %zu", each, allowed, n);
            }
        }
    }
    cr_assert_gt(admitted, 10000);
}

static Result from_browser(const char *method, HttpHeaders headers) {
    return request_check_origin(&(Request){.http = &(HttpRequest){.method = method, .headers = headers}});
}

Test(cookies, a_cookie_counts_only_on_the_dashboards_own_requests) {
    assert_ok(from_browser("GET", HTTP_HEADERS({"Sec-Fetch-Site", "none"})));
    assert_ok(from_browser("POST", HTTP_HEADERS({"Sec-Fetch-Site", "same-origin"}, {CSRF_HEADER, "1"})));
    assert_fails(from_browser("POST", HTTP_HEADERS({"Sec-Fetch-Site", "same-origin"})), REASON_FORBIDDEN,
                 CSRF_HEADER);
    assert_fails(from_browser("POST", HTTP_HEADERS({"Sec-Fetch-Site", "same-site"}, {CSRF_HEADER, "1"})),
                 REASON_FORBIDDEN, "only from the dashboard");
    assert_fails(from_browser("GET", HTTP_HEADERS({"Sec-Fetch-Site", "cross-site"})), REASON_FORBIDDEN,
                 "only from the dashboard");
}
