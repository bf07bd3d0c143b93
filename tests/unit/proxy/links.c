#include "proxy/links.h"

#include "tests/support/mocks.h"

Test(links, the_next_link_is_found_however_the_header_is_written) {
    const char *cases[][2] = {
        {"</a?x=1,2>; rel=\"prev\", </b?x=1,2;3>; rel=\"next\"", "/b?x=1,2;3"},
        {"</a>;REL=Next", "/a"},
        {"</a>; title=\"x, </b>; rel=next \\\" \"; rel=\"last next\"", "/a"},
        {"</a>; title=\"; rel=next\"; rel=next-archive", NULL},
        {"</a; rel=next", NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert(text_equal(link_header_next(test_arena(), cases[i][0]), cases[i][1]), "%s", cases[i][0]);
}

Test(links, only_what_is_beneath_the_profile_leads_back_through_the_proxy) {
    Url asked;
    assert_ok(url_parse(test_arena(), "https://v.example/api/jobs/", &asked));
    ProxiedProfile profile = {tool_decoded(profile_at("p", "https://v.example/api/",
                                                      "{'auth':{'type':'query','secret':'s','name':'key'}}")),
                              &asked, "http://link/profiles/p"};
    const char *cases[][3] = {
        {"location", "https://V.example:443/api/a%2Fb?key=[redacted:secret]&c=1#d",
         "http://link/profiles/p/a%2Fb?c=1#d"},
        {"location", "/api/jobs/7", "http://link/profiles/p/jobs/7"},
        {"content-location", "7", "http://link/profiles/p/jobs/7"},
        {"operation-location", "https://v.example/api/o/1", "http://link/profiles/p/o/1"},
        {"location", "/apiary", "https://v.example/apiary"},
        {"location", "https://v.example.net/api/a", NULL},
        {"etag", "/api/jobs", NULL},
        {"link", "<?page=2>; rel=\"next\", <https://docs.example/>; rel=help",
         "<http://link/profiles/p/jobs/?page=2>; rel=\"next\", <https://docs.example/>; rel=help"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_str_eq(links_through_proxy(test_arena(), &profile, cases[i][0], cases[i][1]),
                         cases[i][2] ? cases[i][2] : cases[i][1]);
}
