"""QuickBooks Online as Nango reaches it: queries, journal entries, and the several shapes of its faults."""

import json
import operator
import re
import threading
import time
from decimal import Decimal
from typing import Any

from mockserver import Reply, Request, json_reply

REALM = "9341452148978632"
NOW = "2027-01-05T09:00:00.000-08:00"
VALUE = r"'(?:[^'\\]|\\.)*'"
CONDITION = rf"(\w+)\s*(<=|>=|=|<|>|LIKE|IN)\s*({VALUE}|\(\s*{VALUE}(?:\s*,\s*{VALUE})*\s*\))"
STATEMENT = re.compile(
    rf"\s*SELECT\s+(?P<what>\*|count\(\*\))\s+FROM\s+(?P<entity>\w+)"
    rf"(?:\s+WHERE\s+(?P<where>{CONDITION}(?:\s+AND\s+{CONDITION})*))?(?:\s+ORDERBY\s+(?P<order>\w+))?"
    r"(?:\s+STARTPOSITION\s+(?P<start>\d+))?(?:\s+MAXRESULTS\s+(?P<size>\d+))?\s*",
    re.IGNORECASE,
)
COMPARISONS = {"=": operator.eq, "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}

Row = dict[str, Any]


def with_digits(value: object) -> str:
    """JSON in which each Decimal is a number with exactly its digits."""
    return re.sub(r'"#([-\d.]+)"', r"\1", json.dumps(value, default=lambda amount: f"#{amount}"))


def fault(code: str, message: str, detail: str) -> Row:
    return {
        "Fault": {
            "Error": [{"Message": message, "Detail": detail, "code": code, "element": ""}],
            "type": "ValidationFault",
        }
    }


def xml_fault(status: int, code: str, message: str) -> Reply:
    text = (
        '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
        f'<IntuitResponse xmlns="http://schema.intuit.com/finance/v3" time="{NOW}"><Fault type="SERVICE">'
        f'<Error code="{code}"><Message>{message}</Message><Detail>See &quot;{code}&quot;.</Detail></Error>'
        "</Fault></IntuitResponse>"
    )
    return Reply(status, text.encode(), {"Content-Type": "text/xml"})


def holds(row: Row, name: str, comparison: str, operand: str) -> bool:
    values = [re.sub(r"\\(.)", r"\1", value[1:-1]) for value in re.findall(VALUE, operand)]
    if name not in row:
        return False
    if comparison.upper() == "IN":
        return str(row[name]) in values
    if comparison.upper() == "LIKE":
        return bool(re.fullmatch(".*".join(map(re.escape, values[0].split("%"))), str(row[name])))
    return bool(
        COMPARISONS[comparison](
            row[name], Decimal(values[0]) if isinstance(row[name], Decimal) else values[0]
        )
    )


class QuickBooks:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.arrivals: list[float] = []
        self.answered: dict[str, Reply] = {}
        names = ["O'Brien Example", *(f"Customer Example {number}" for number in range(2, 251))]
        self.tables: dict[str, list[Row]] = {
            "Customer": [
                {
                    "Id": str(number),
                    "DisplayName": name,
                    "GivenName": "Ada",
                    "Active": True,
                    "PrimaryEmailAddr": {"Address": f"customer{number}@example.com"},
                    "BillAddr": {"Line1": "1 Example Street"},
                    "FieldAddedLater": "Example secret",
                    "Balance": Decimal("19.99" if number == 1 else "10.10"),
                }
                for number, name in enumerate(names, 1)
            ],
            "Invoice": [
                {
                    "Id": "130",
                    "DocNumber": "1037",
                    "TotalAmt": Decimal("362.10"),
                    "Balance": Decimal("19.99"),
                    "CustomerRef": {"value": "1", "name": names[0]},
                    "CustomerMemo": {"value": "For Ada Example, 1 Example Street"},
                    "CustomField": [{"Name": "Contact", "StringValue": "Ada Example"}],
                    "FieldAddedLater": {"value": "Example secret"},
                }
            ],
            "Account": [
                {"Id": "35", "Name": "Checking", "AccountType": "Bank"},
                {"Id": "7", "Name": "Advertising", "AccountType": "Expense"},
            ],
            "JournalEntry": [],
        }

    def query(self, statement: str) -> Reply:
        parsed = STATEMENT.fullmatch(statement)
        entity = next(
            (name for name in self.tables if parsed and name.lower() == parsed["entity"].lower()), None
        )
        if not parsed or not entity:
            return json_reply(400, {**fault("4000", "Error parsing query", "QueryParserError"), "time": NOW})
        conditions = re.findall(CONDITION, parsed["where"] or "", re.IGNORECASE)
        rows = [row for row in self.tables[entity] if all(holds(row, *condition) for condition in conditions)]
        if parsed["what"] != "*":
            return json_reply(200, {"QueryResponse": {"totalCount": len(rows)}, "time": NOW})
        if order := parsed["order"]:
            rows.sort(key=lambda row: row.get(order, ""))
        start = int(parsed["start"] or 1)
        page = rows[start - 1 :][: min(int(parsed["size"] or 100), 1000)]
        found = {entity: page, "startPosition": start, "maxResults": len(page)} if page else {}
        return json_reply(200, with_digits({"QueryResponse": found, "time": NOW}))

    def post_entry(self, request: Request) -> Reply:
        if request.quirk == "closed-period":
            return json_reply(400, {**fault("6210", "Account Period Closed", ""), "time": NOW})
        entry = json.loads(request.body, parse_float=Decimal)
        signs = {"Debit": 1, "Credit": -1}
        if sum(
            signs[line["JournalEntryLineDetail"]["PostingType"]] * line["Amount"] for line in entry["Line"]
        ):
            return json_reply(
                400, {**fault("2300", "Amount on debits and credits not equal", ""), "time": NOW}
            )
        entry |= {"Id": str(200 + len(self.tables["JournalEntry"])), "SyncToken": "0"}
        self.tables["JournalEntry"].append(entry)
        return json_reply(200, with_digits({"JournalEntry": entry, "time": NOW}))

    def throttled(self) -> bool:
        now = time.monotonic()
        self.arrivals = [at for at in self.arrivals if at > now - 60] + [now]
        return len(self.arrivals) > 500 or sum(at > now - 1 for at in self.arrivals) > 10

    def answer(self, request: Request) -> Reply:
        if self.throttled() or request.quirk == "throttle":
            return xml_fault(429, "3001", "message=ThrottleExceeded; errorCode=003001; statusCode=429")
        if request.quirk == "lower-case" or not request.path.startswith(f"/v3/company/{REALM}/"):
            error = {
                "message": "message=AuthenticationFailed; errorCode=003200",
                "detail": None,
                "code": "3200",
            }
            return json_reply(401, {"warnings": None, "fault": {"error": [error], "type": "AUTHENTICATION"}})
        if request.quirk == "xml" or request.headers["Accept"] != "application/json":
            return xml_fault(200, "10000", "An application error has occurred")
        if request.quirk in ("fault", "inner-fault"):
            report = fault("4001", "Invalid query", "QueryValidationError")
            placed: Row = report if request.quirk == "fault" else {"QueryResponse": report}
            return json_reply(200, {**placed, "time": NOW})
        if request.path.endswith("/query"):
            return self.query(request.query.get("query", request.body.decode()))
        request_id = request.query.get("requestid")
        if (
            not request.path.endswith("/journalentry")
            or request.method != "POST"
            or len(request_id or "") > 50
        ):
            return json_reply(400, {**fault("500", "Unsupported Operation", ""), "time": NOW})
        if not request_id:
            return self.post_entry(request)
        if request_id not in self.answered:
            self.answered[request_id] = self.post_entry(request)
        return self.answered[request_id]

    def __call__(self, request: Request) -> Reply:
        with self.lock:
            return self.answer(request)
