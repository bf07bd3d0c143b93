#include "gateway/tools/tools.h"

#include "tests/support/check.h"

static ToolService *service_new(void) {
    ToolService *service = NEW(test_arena(), ToolService);
    service->lanes = map_new_in(test_arena());
    return service;
}

/* A call to a tool that allows two at once. Its deadline has passed, so it does not wait for a place. */
static ToolWork *call_to(ToolService *service, const char *org, const char *name, const char *group) {
    Tool *tool = NEW(test_arena(), Tool);
    *tool = (Tool){.name = name, .rate_limit = {.concurrent = 2, .group = group}};
    ToolWork *work = NEW(test_arena(), ToolWork);
    *work = (ToolWork){.service = service, .arena = test_arena(), .org = org, .call.tool = tool};
    work->vendor.loop = test_loop();
    work->vendor.cancel = &work->cancel;
    return work;
}

Test(pacing, calls_at_once_are_counted_for_each_org_and_each_tool_or_group) {
    ToolService *service = service_new();
    Lane *lanes[5] = {0}, *refused = NULL;
    assert_ok(lane_enter(call_to(service, "acme", "read", "crm"), &lanes[0]));
    assert_ok(lane_enter(call_to(service, "acme", "write", "crm"), &lanes[1]));
    assert_fails(lane_enter(call_to(service, "acme", "list", "crm"), &refused), REASON_RATE_LIMITED,
                 "2 calls at once");
    cr_assert_null(refused);
    assert_ok(lane_enter(call_to(service, "zenith", "list", "crm"), &lanes[2]));
    assert_ok(lane_enter(call_to(service, "acme", "crm", NULL), &lanes[3]));
    lane_leave(&lanes[0]);
    assert_ok(lane_enter(call_to(service, "acme", "list", "crm"), &lanes[4]));
    for (size_t i = 0; i < COUNT(lanes); i++)
        lane_leave(&lanes[i]);
    cr_assert_eq(map_count(service->lanes), 0);
}

Test(vault, a_secret_is_bound_to_its_org_specialist_name_version_and_origins) {
    const StoredSecret secrets[] = {
        {.name = "key", .specialist = "", .version = 1, .origins = TEXTS("https://a")},
        {.name = "key", .specialist = "clerk", .version = 1, .origins = TEXTS("https://a")},
        {.name = "key",
         .specialist = PERSON_SCOPE,
         .person = "ana",
         .version = 1,
         .origins = TEXTS("https://a")},
        {.name = "other", .specialist = "", .version = 1, .origins = TEXTS("https://a")},
        {.name = "key", .specialist = "", .version = 2, .origins = TEXTS("https://a")},
        {.name = "key", .specialist = "", .version = 1, .origins = TEXTS("https://a", "https://b")},
    };
    const char *path = format("%s/keys", scratch_folder());
    assert_ok(keyring_file_add(test_arena(), path, NULL));
    ToolService service = {.key_source = path};
    assert_ok(vault_load_keys(&service));
    Sealed sealed;
    const Secret *plain;
    assert_ok(keyring_seal(service.keyring, test_arena(), keyring_ids(service.keyring).items[0],
                           secret_binding(test_arena(), "acme", secrets), BYTES("canary"), &sealed));
    assert_ok(
        vault_open(&service, test_arena(), sealed, secret_binding(test_arena(), "acme", secrets), &plain));
    cr_assert(bytes_is(secret_reveal(plain), "canary"));
    for (size_t i = 0; i < COUNT(secrets); i++)
        assert_fails(vault_open(&service, test_arena(), sealed,
                                secret_binding(test_arena(), i ? "acme" : "zenith", &secrets[i]), &plain),
                     REASON_SECRET_UNAVAILABLE, "altered or moved");
    keyring_free(service.keyring);
}
