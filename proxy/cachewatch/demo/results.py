"""What the demo agent's tools return: made-up source files, a wiki page and logs."""

import random

TAX_RATES = {"at": 20, "be": 21, "de": 19, "dk": 25, "es": 21, "fr": 20, "ie": 23, "it": 22, "nl": 21, "pt": 23}
WIKI_SECTIONS = ("Pricing", "Tax", "Payments", "Refunds", "Delivery", "Stock", "Releases", "Incidents", "Access")

PRICING_SOURCE = '''\
"""From a basket to the amount that the customer pays."""

from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from checkout.tax import rate_for

CENT = Decimal("0.01")


@dataclass(frozen=True)
class Line:
    sku: str
    unit_price: Decimal
    quantity: int
    discount: Decimal = Decimal(0)


def to_cents(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, rounding=ROUND_HALF_UP)


def line_total(line: Line, country: str) -> Decimal:
    net = line.unit_price * line.quantity * (1 - line.discount)
    return to_cents(net * (1 + rate_for(country, line.sku)))


def delivery_fee(goods: Decimal, country: str) -> Decimal:
    if goods >= Decimal(60):
        return Decimal(0)
    return Decimal("4.90") if country == "de" else Decimal("8.90")


def order_total(lines: list[Line], country: str) -> Decimal:
    goods = sum(line_total(line, country) for line in lines)
    return to_cents(goods + delivery_fee(goods, country))
'''

ROUNDING_MATCHES = """\
checkout/pricing/totals.py:19: def to_cents(amount: Decimal) -> Decimal:
checkout/pricing/totals.py:25:     return to_cents(net * (1 + rate_for(country, line.sku)))
checkout/pricing/totals.py:36:     return to_cents(goods + delivery_fee(goods, country))
checkout/invoices/render.py:58:     total = to_cents(sum(line.gross for line in order.lines) + order.delivery)
"""

INVOICE_SOURCE = """\
56  def invoice_total(order: Order) -> Decimal:
57      # Lines keep their full precision until here.
58      total = to_cents(sum(line.gross for line in order.lines) + order.delivery)
59      return total
"""


def report_of_tests(failing: bool) -> str:
    lines = [
        f"tests/pricing/test_totals.py::test_{case}[{country}] "
        + ("FAILED" if failing and case == "many_small_lines" and rate % 2 else "PASSED")
        for case in ("single_line", "discount_before_tax", "many_small_lines")
        for country, rate in TAX_RATES.items()
    ]
    failed = sum(line.endswith("FAILED") for line in lines)
    return "\n".join([*lines, f"{len(lines) - failed} passed, {failed} failed"])


def wiki_page() -> str:
    """Two sentences of content in the usual amount of markup."""
    styles = "".join(
        f".nav-{name.lower()}{{display:flex;gap:{4 + number}px;padding:8px 12px;color:#2b3a4{number}}}"
        for number, name in enumerate(WIKI_SECTIONS)
    )
    links = "".join(
        f'<li class="nav-item nav-{name.lower()}" role="none"><a class="nav-link" role="menuitem" '
        f'href="/wiki/checkout/{name.lower()}?from=sidebar" data-track="sidebar-{number}">'
        f'<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="M2 {number}h12v2H2z"/></svg>'
        f'<span class="nav-label">{name}</span></a></li>\n'
        for number, name in enumerate(WIKI_SECTIONS)
    )
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>Rounding</title><style>{styles}</style>'
        f'</head>\n<body><nav class="sidebar"><ul role="menu">\n{links}</ul></nav>\n<main><h1>Rounding</h1>'
        "<p>The card is charged the invoice total. Add up the lines at full precision, then round once.</p>"
        "</main></body></html>"
    )


def request_log(host: str, lines: int) -> str:
    """The same for the same host, so that every run of the demo gives the same figures."""
    choices = random.Random(host)
    entries = []
    for second in range(lines):
        timed_out = choices.random() < 0.08
        entries.append(
            f"09:{second // 60:02}:{second % 60:02} {host} POST /orders/{choices.randrange(10**5, 10**6)}/payment "
            + (
                "504 processor timed out on a new connection"
                if timed_out
                else f"200 in {choices.randrange(80, 400)} ms"
            )
        )
    return "\n".join(entries)
