"""One list of 25 rows, paged in each of the ways that vendors do it. No page has more than 10 rows."""

from urllib.parse import quote

from mockserver import Reply, Request, Vendor, json_reply, serve

ROWS = [{"id": f"row_{number}", "note": "private"} for number in range(25)]


def cursor_at(offset: int) -> str:
    return f"a+b/{offset}=="


def answer(request: Request) -> Reply:
    style, query = request.path.split("/")[1], request.query
    size = min(int(query.get("size", 10)), 10)
    here = f"http://{request.headers['Host']}"
    if "page" in query:
        start = (int(query["page"]) - 1) * size
    elif "cursor" in query:
        start = int(query["cursor"].removeprefix("a+b/").removesuffix("=="))
    elif "after" in query:
        start = [row["id"] for row in ROWS].index(query["after"]) + 1
    else:
        start = int(query.get("offset", 0))
    rows = ROWS[start : start + size]
    end = start + len(rows)
    more = end < len(ROWS)
    if style == "github":
        links = [f'<{here}/repositories/7?page=1>; rel="first"']
        if more:
            links.append(f'<{here}/repositories/7?labels=a,b&page={end // size + 1}>; rel="next"')
        return json_reply(200, {"rows": rows}, {"Link": ", ".join(links)})
    url = f"{here}/graph?cursor={quote(cursor_at(end))}"
    extras: dict[str, dict[str, object]] = {
        "counted": {},
        "stripe": {"has_more": more},
        "slack": {"response_metadata": {"next_cursor": cursor_at(end) if more else ""}},
        "cloudwatch": {"nextForwardToken": cursor_at(end)},
        "graph": {"@odata.nextLink": url} if more else {},
    }
    return json_reply(200, {"rows": rows, **extras[style]})


def pages(secret: str) -> Vendor:
    return answer


if __name__ == "__main__":
    serve(pages)
