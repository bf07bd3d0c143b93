/* The data preset, unedited, does an analyst's job over MCP. */
#include "lib/wire/shape.h"
#include "tests/support/code.h"
#include "tests/support/mcp_client.h"

#include <string.h>

enum { REGIONS = 4, PRODUCTS = 200 };
static const char *const regions[REGIONS] = {"east", "north", "south", "west"};

typedef struct {
    const char *path;
    long long rows, undated, most_units;
    long long cents[REGIONS];
} Sales;

static Sales make_sales(void) {
    Sales sales = {0};
    Random random = {20};
    AUTO_BUFFER Buffer csv = buffer_new(GIB);
    buffer_append_text(&csv, "order,day,region,product,customer,units,cents,channel\n");
    for (; csv.size < 50 * MIB; sales.rows++) {
        size_t region = random_below(&random, REGIONS), units = 1 + random_below(&random, 40),
               cents = units * (100 + random_below(&random, 9000));
        buffer_printf(&csv, "%lld,", sales.rows);
        if (random_below(&random, 1000) == 0)
            sales.undated++;
        else
            buffer_printf(&csv, "2025-%02zu-%02zu", 1 + random_below(&random, 12),
                          1 + random_below(&random, 28));
        buffer_printf(&csv, ",%s,product-%zu,customer-%zu,%zu,%zu,%s\n", regions[region],
                      random_below(&random, PRODUCTS), random_below(&random, 5000), units, cents,
                      units % 3 ? "web" : "shop");
        sales.cents[region] += (long long)cents;
        sales.most_units += units == 40;
    }
    sales.path = write_file(scratch_folder(), "sales.csv", buffer_bytes(&csv).data);
    return sales;
}

/* What the model reads of a step that went well. *content has the reply's blocks. */
static Json *explore(Background *server, const char *code, Json **content) {
    Json *reply = await_call(server, "exec_code", code_arguments(code, "'timeoutMs':600000")), *line = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(text_at(reply, "/content/0/text")), &line));
    assert_json(line, "{'status':'ok'}");
    Json *result = json_get(line, "result");
    cr_assert(!json_count(json_get(result, "error")) && !json_count(json_get(result, "violations")), "%s",
              shown(line));
    cr_assert_lt(strlen(text_at(reply, "/content/0/text")), 5000);
    *content = json_get(reply, "content");
    return result;
}

Test(data, an_agent_loads_fifty_megabytes_once_explores_them_and_gets_a_chart) {
    Sales sales = make_sales();
    Stack *stack = stack_empty_org();
    const char *config = format("%s/config", scratch_folder());
    assert_exit(capgate(stack, "init", config, "--preset", "data"), 0);
    assert_exit(capgate(stack, "apply", config), 0);
    Background *server = stack_background(stack, TEXTS("mcp", "--in", sales.path));
    Json *tools = exchange(server, "{'jsonrpc':'2.0','id':1,'method':'tools/list'}"), *content = NULL;
    cr_assert(find_match(json_find(tools, "/result/tools"), "{'name':'exec_code'}"));

    explore(server, "import pandas as pd\nsales = pd.read_csv('input/sales.csv', parse_dates=['day'])",
            &content);
    const TextPair steps[] = {
        {"sales.shape", format("(%lld, 8)", sales.rows)},
        {"sales.head()", "customer  units"},
        {"sales.dtypes", "datetime64"},
        {"sales.describe()", "75%"},
        {"int(sales.day.isna().sum())", format("%lld", sales.undated)},
        {"sales['product'].nunique()", format("%d", PRODUCTS)},
        {"len(sales.query('units == 40'))", format("%lld", sales.most_units)},
        {"by_region = sales.groupby('region').cents.sum()\nby_region.tolist()",
         format("[%lld, %lld, %lld, %lld]", sales.cents[0], sales.cents[1], sales.cents[2], sales.cents[3])},
        {"monthly = sales.pivot_table('cents', sales.day.dt.month, 'region', 'sum')\nmonthly.shape",
         "(12, 4)"},
        {"by_region.to_csv('output/regions.csv'); by_region.index[0]", "'east'"},
    };
    for (size_t i = 0; i < COUNT(steps); i++)
        assert_mentions(text_at(explore(server, steps[i].key, &content), "/value"), steps[i].value);
    assert_mentions(shown(await_call(server, "artifact_read", "{'path':'output/regions.csv'}")),
                    format("west,%lld", sales.cents[3]));

    /* Left open; shown, whatever the backend; as the value, and too large; saved and closed; with a
     * label a little and far outside; and PIL's, in colours that PNG lacks. */
    const struct {
        const char *code;
        size_t images;
    } charts[] = {
        {"monthly.plot(title='Sales');", 1},
        {"import matplotlib, matplotlib.pyplot as plt\nmatplotlib.use('Agg')\n"
         "for n in 1, 2:\n    plt.plot([0, n]); plt.show()",
         2},
        {"figure, axes = plt.subplots(figsize=(90, 3)); by_region.plot.bar(ax=axes); figure", 1},
        {"plt.plot([1]); plt.savefig('output/line.png'); plt.close()", 0},
        {"for x in 5, 100:\n    plt.plot([0, 1]); plt.text(x, 1, 'far'); plt.show()", 2},
        {"from PIL import Image\nfor mode in 'CMYK', 'I;16': Image.new(mode, (9000, 30)).show()", 2},
    };
    for (size_t i = 0; i < COUNT(charts); i++) {
        cr_assert(!mentions(shown(explore(server, charts[i].code, &content)), "Warning"));
        cr_assert_eq(json_count(content), 1 + charts[i].images, "%s", charts[i].code);
        for (size_t k = 1; k <= charts[i].images; k++) {
            assert_json(json_at(content, k), "{'type':'image','mimeType':'image/png'}");
            int64_t width = png_width(text_at(json_at(content, k), "/data"));
            cr_assert(width > 300 && width <= 2000);
        }
    }
    explore(server, "import os; Image.frombytes('RGB', (1400, 1200), os.urandom(3 * 1400 * 1200))", &content);
    assert_json(content, "[{'type':'text'},{'type':'image','mimeType':'image/jpeg'}]");
    assert_exit(background_finish(server, 0), 0);
    Json *events = stack_events(stack, NULL);
    for (size_t i = 0; i < json_count(events); i++)
        cr_assert(!text_ends_with(text_at(json_at(events, i), "/type"), ".denied"), "%s",
                  shown(json_at(events, i)));
}
