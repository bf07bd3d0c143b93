/* Who is who: comparing names, reading them from claims, and counting votes. */
#include "gateway/approvals/approvals.h"
#include "gateway/sign_in/claims.h"
#include "tests/support/check.h"

#include <stdlib.h>

#define ISSUER "https://id.example"

Test(names, have_one_key_for_each_person) {
    const char *const cases[][2] = {
        {" ANA@Example.com ", "ana@example.com"},
        {"Strauß", "strauß"},
        {"\uff21na", "\uff41na"},
        {"a\u200bna\u00a0", "a\u200bna\u00a0"},
        {"ALİ", "alİ"},
        {"\u212aim", NULL},
        {"Z\u0307aneta", "żaneta"},
        {"ΟΔΥΣΣΕΥΣ", "οδυσσευσ"},
        {"علی\u200cرضا", "علی\u200cرضا"},
        {ISSUER "#Ab", ISSUER "#Ab"},
        {"HTTPS://id.example#ab", NULL},
        {"ana\tbo", NULL},
        {"ana\xc2\x85", NULL},
        {"ana\xff", NULL},
        {"\u200b ", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *key = person_key(test_arena(), cases[i][0]);
        cr_expect(text_equal(key, cases[i][1]), "case %zu gave %s", i, key ? key : "no key");
        cr_expect(!key || (names_equal(key, cases[i][0]) && text_equal(person_key(test_arena(), key), key)));
    }
}

Test(names, are_one_person_two_people_or_unmatched) {
    const struct {
        PersonNames left, right;
        NamesVerdict verdict;
    } cases[] = {
        {{"ana@example.com"}, {" ANA@example.com "}, NAMES_SAME},
        {{"Żaneta"}, {"z\u0307aneta"}, NAMES_SAME},
        {{"ana"}, {"a\u200bna\u00a0"}, NAMES_SAME},
        {{"żaneta"}, {"zaneta"}, NAMES_DIFFERENT},
        {{"team#1"}, {"ana"}, NAMES_DIFFERENT},
        {{ISSUER "#1"}, {"ana"}, NAMES_UNMATCHED},
        {{ISSUER "#1", TEXTS("bo")}, {"ana"}, NAMES_UNMATCHED},
        {{ISSUER "#1", TEXTS("ana")}, {"ana"}, NAMES_SAME},
        {{ISSUER "#1"}, {ISSUER "#2"}, NAMES_DIFFERENT},
        {{ISSUER "#1"}, {ISSUER "/other#2"}, NAMES_UNMATCHED},
        {{ISSUER "#1"}, {"ana", TEXTS(ISSUER "#2")}, NAMES_DIFFERENT},
        {{"bo", TEXTS(ISSUER "#1")}, {"ana", TEXTS(ISSUER "#1")}, NAMES_SAME},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cr_assert_eq(names_compare(cases[i].left, cases[i].right), cases[i].verdict, "case %zu", i);
        cr_assert_eq(names_compare(cases[i].right, cases[i].left), cases[i].verdict, "case %zu", i);
    }
}

Test(names, an_address_names_someone_only_if_the_provider_or_the_operator_vouches_for_it) {
    const Json *silent = json("{'sub':'1','email':'a@x'}"),
               *denied = json("{'sub':'1','email':'a@x','email_verified':false}"),
               *verified = json("{'sub':'1','email':'b@x','email_verified':true}");
    SignIn usual = {.issuer = ISSUER}, told = {.issuer = ISSUER, .name_claim = "email"};
    PersonNames person;
    assert_ok(claims_names(test_arena(), &usual, (Claims){silent}, &person));
    cr_assert_str_eq(person.name, ISSUER "#1");
    assert_ok(claims_names(test_arena(), &usual, (Claims){silent, verified}, &person));
    cr_assert_str_eq(person.name, "b@x");
    cr_assert_str_eq(texts_join(test_arena(), person.aliases, " "), ISSUER "#1 a@x");
    assert_ok(claims_names(test_arena(), &told, (Claims){silent}, &person));
    cr_assert_str_eq(person.name, "a@x");
    assert_fails(claims_names(test_arena(), &told, (Claims){denied}, &person), REASON_FORBIDDEN,
                 "not verified");
    assert_fails(claims_names(test_arena(), &told, (Claims){json("{'sub':'1','email':['a@x']}")}, &person),
                 REASON_FORBIDDEN, "not a name");
}

enum { PEOPLE = 4 };

/* By token, by a sign-in with a name, or by a sign-in with only an account. */
static PersonNames some_names_of(int person, unsigned *seed) {
    const char *address = format("p%d@example.com", person), *account = format(ISSUER "#%d", person);
    PersonNames ways[] = {{address}, {address, texts_copy(test_arena(), TEXTS(account))}, {account}};
    return ways[(size_t)rand_r(seed) % COUNT(ways)];
}

Test(names, votes_never_count_for_more_than_the_other_people_who_cast_them) {
    unsigned seed = 16;
    int64_t most = 0;
    for (int round = 0; round < 2000; round++) {
        Requirement requirement = {.rule_id = "rule", .roles = TEXTS("expert"), .count = PEOPLE};
        int principal = rand_r(&seed) % (2 * PEOPLE);
        Approval approval = {.id = "approval",
                             .requirements = {&requirement, 1},
                             .state = APPROVAL_PENDING,
                             .expires_at = 1,
                             .on_behalf_of =
                                 principal < PEOPLE ? some_names_of(principal, &seed).name : NULL};
        unsigned others = 0;
        for (int turn = 0; turn < 8; turn++) {
            int person = rand_r(&seed) % PEOPLE;
            PersonNames names = some_names_of(person, &seed);
            Vote vote = {names.name, "expert", .approves = true, .aliases = names.aliases};
            if (failed(approval_admits_vote(&approval, &vote)))
                continue;
            PUSH(test_arena(), &approval.votes, vote);
            others |= person == principal ? 0 : 1U << person;
            int64_t counted = requirement_approvers(&requirement, &approval, false);
            cr_assert_leq(counted, __builtin_popcount(others), "round %d", round);
            most = counted > most ? counted : most;
        }
    }
    cr_assert_eq(most, PEOPLE);
}
