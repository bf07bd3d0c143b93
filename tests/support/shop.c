#include "tests/support/shop.h"

#include "lib/wire/browser.h"
#include "tests/support/site.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void start_site(const char *folder) {
    const char *log = format("%s/ports", folder);
    site_serve((ChildPlan){TEXTS("/usr/bin/python3", source_path("tests/mocks/shop.py"))}, log, SIGKILL);
    assert_eventually(mentions(read_file(log), "]\n"));
}

Shop *shop_enter(Stack *stack, const char *manifest, const char *policy) {
    Texts programs = browser_programs(test_arena(), (TextPairs){0});
    bool installed = false;
    for (size_t i = 0; i < programs.count; i++)
        installed |= file_exists(programs.items[i]);
    skip_unless(installed, "chromium");
    const Json *ports = json("%s", read_file(format("%s/ports", site_once("shop", start_site))));
    Shop *shop = NEW(test_arena(), Shop);
    *shop = (Shop){.stack = stack ? stack : stack_empty_org(),
                   .site = format("http://localhost:%d", (int)int_at(ports, "/0")),
                   .second = format("http://127.0.0.1:%d", (int)int_at(ports, "/1")),
                   .outside = format("localhost:%d", (int)int_at(ports, "/2"))};
    Json *whole = json("{'allowedOps':['browser_step','artifact_write','artifact_read'],"
                       "'allowedDomains':['%s','%s'],'allowedAddressRanges':['127.0.0.1/32']}",
                       shop->site + strlen("http://"), shop->second + strlen("http://"));
    set_members(whole, json("%s", manifest ? manifest : "{}"));
    stack_apply(shop->stack, shown(whole), policy);
    shop->agent = agent_start(shop->stack);
    return shop;
}

Json *shop_step(const Shop *shop, const char *members, ...) {
    char text[4096];
    va_list values;
    va_start(values, members);
    (void)vsnprintf(text, sizeof text, members, values);
    va_end(values);
    return agent_op(shop->agent, format("{'op':'browser_step','args':{%s}}", text));
}

Json *shop_visit(const Shop *shop, const char *path) {
    return shop_step(shop, "'action':'navigate','url':'%s%s?k=%s'", shop->site, path, shop->stack->org);
}

const char *shop_read(const Shop *shop) {
    Json *line = shop_step(shop, "'action':'read'");
    assert_json(line, "{'status':'ok'}");
    return text_at(line, "/result/text");
}

Json *shop_seen(const Shop *shop) {
    Ran ran = run("curl", "-sS", "--noproxy", "*", format("%s/seen?k=%s", shop->second, shop->stack->org));
    assert_exit(ran, 0);
    return json_at(ran.lines, 0);
}
