"""These parsers read the text of one cell as a number, a duration or a date.

Training and prediction share them. Each raises ValueError for text that it cannot read.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
BOUND_PATTERN = re.compile(r"^(?:[<>]=?|[≤≥~≈]) ?|(?<=[\dkKMB%])\+(?= |$)")
BOUND_STEP = 1e-4  # <5 lies this share below 5, so that it keeps its place in the order.

SECONDS_IN = {
    word: seconds
    for seconds, words in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w wk wks week weeks",
    }.items()
    for word in words.split()
}
SPAN_PATTERN = re.compile(r"(\d+(?:[.,]\d+)?) ?([a-z]+)\.?,? ?(?:and )?")
CLOCK_PATTERN = re.compile(r"\+?(\d+)(?::([0-5]\d))?(?::([0-5]\d))?([.,]\d+)? ?(?:([ap])\.?m\.?)?")

MONTH_NUMBERS = {
    name[:letters]: number
    for number, name in enumerate(
        "january february march april may june july august september october november "  # noqa: SIM905
        "december".split(),
        1,
    )
    for letters in (3, 4, 9)
}
ZONE_HOURS = {
    **{"wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
TIME_OF_DAY_PATTERN = re.compile(
    r"(?:(?<=\d)t|\b)(\d\d?)(?=:\d| ?[ap]\.?m\b)(?::(\d\d?))?(?::(\d\d?(?:[.,]\d+)?))?"
    r"(?: ?([ap])\.?m\b\.?)?(?: ?(z|utc|(?!oct|sept)[a-z]{2,3}t)\b)?"
    r"(?: ?([-+])(\d\d?):?(\d\d)?\b(?: [a-z]{3,4}$)?)?(?: ?[(\[].*[)\]]$)?"
)
DATE_FILLER_PATTERN = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|at|of)\b"
    r"|(?<=\d)(?:st|nd|rd|th)\b"
)


def parse_number(text: str, decimal: str = ".", unit: str = "") -> float:
    """Parse a number such as 1,234.5, (12), 12- or 3 kg."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    text = text.replace(unit, "", 1).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    elif text.endswith("-"):
        text = "-" + text[:-1].strip()
    if NUMBER_PATTERNS[decimal].fullmatch(text):
        return float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))
    if text.casefold().lstrip("+-") in ("inf", "infinity", "∞"):
        return math.inf
    raise ValueError(text)


def parse_quantity(
    text: str, decimal: str = ".", unit: str = "", others: Iterable[tuple[str, float, float]] = ()
) -> float:
    """Parse a number in `unit`. It may be a bound, such as <0.4 or 10+, or be in another unit.

    Each of `others` is a unit's text, and the factor and the shift that convert it to `unit`.
    """
    with suppress(ValueError):
        return parse_number(text, decimal, unit)
    text = unicodedata.normalize("NFKC", text)
    side = 0 if "=" in text else text.startswith(">") - text.startswith("<")
    text = BOUND_PATTERN.sub("", text, 1)
    for other, factor, shift in (("", 1.0, 0.0), *others):
        if other in text:
            with suppress(ValueError):
                value = parse_number(text.replace(other, "", 1), decimal, unit) * factor + shift
                return value + side * BOUND_STEP * (abs(value) or 1)
    raise ValueError(text)


def parse_seconds(text: str, short_clock: str = "h:m") -> float:
    """Parse a duration or a time of day, such as 2h 5m, PT2H5M, 2:05:00 or 2:05 AM, as seconds.

    `short_clock` says whether 2:05 is `h:m` or `m:s`.
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text)
    if re.match(r"p\d+[wd]|pt\d", text):
        text = text[1:].replace("t", "")
    seconds, at = 0.0, 0
    while (span := SPAN_PATTERN.match(text, at)) and span[2] in SECONDS_IN:
        seconds, at = seconds + float(span[1].replace(",", ".")) * SECONDS_IN[span[2]], span.end()
    if at and at == len(text):
        return sign * seconds
    clock = CLOCK_PATTERN.fullmatch(text, at)
    if not clock or not (clock[2] or (clock[5] and not clock[4])):
        raise ValueError(text)
    first, second, third, fraction, half = clock.groups("")
    fields = [hour_of_day(int(first), half), int(second or 0), int(third or 0)]
    if not (third or half) and (fraction or short_clock == "m:s"):
        fields = [0, *fields[:2]]
    rest = 3600 * fields[0] + 60 * fields[1] + fields[2] + float("0." + fraction[1:])
    # Python and pandas write minus one hour as minus one day, plus 23:00:00.
    return sign * seconds + rest if at else sign * rest


def hour_of_day(hour: int, half: str) -> int:
    """Return the hour on a 24-hour clock. `half` is "a" or "p" on a 12-hour one."""
    if half and hour > 12:
        raise ValueError(hour)
    return hour % 12 + 12 * (half == "p") if half else hour


def parse_days(text: str, date_format: str = "", first_year: int | None = 1969) -> float:
    """Parse a date as days since 1970, in UTC if it has a time zone.

    `date_format` gives the order in a date such as 01/02/03, and with none that date is refused.
    A year of two digits is one of the hundred from `first_year`, and with none it is refused.
    """
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
    except (ValueError, OverflowError):
        text, seconds = unicodedata.normalize("NFKC", text).casefold(), 0.0
        if clock := TIME_OF_DAY_PATTERN.search(text):
            hour, minute, second, half, zone, sign, hours, minutes = clock.groups("")
            fields = hour_of_day(int(hour), half), int(minute or 0), second.replace(",", ".")
            if fields[0] > 24 or fields[1] > 59:
                raise ValueError(text) from None
            ahead = int(sign + "1") * (60 * int(hours or 0) + int(minutes or 0))
            ahead = ahead if sign else 60 * ZONE_HOURS.get(zone, 0)
            seconds = 60 * (60 * fields[0] + fields[1] - ahead) + float(fields[2] or 0)
            text = f"{text[: clock.start()].rstrip(':')} {text[clock.end() :]}"
        day = parse_day(DATE_FILLER_PATTERN.sub(" ", text).strip(" ,"), date_format, first_year)
        return ((day - datetime(1970, 1, 1)).total_seconds() + seconds) / 86400
    return (moment - datetime(1970, 1, 1)).total_seconds() / 86400


def parse_day(text: str, date_format: str, first_year: int | None) -> datetime:
    """Parse a date in lower case that has no time. A month or a quarter gives its first day."""
    parts = re.findall(r"q[1-4]\b|[a-z]+|\d+|[^-/.,'’ ]", text)
    # The shape has m for a month's name, q for a quarter, Y for four digits and n for fewer.
    marks = {1: "n", 2: "n", 4: "Y"}
    shape = "".join(
        marks.get(len(p), "?") if p.isdigit() else "m" if p in MONTH_NUMBERS else p.rstrip("1234")
        for p in parts
    )
    orders = {"Ynn": ["ymd"], "Ymn": ["ymd"], "Ym": ["ym"], "mY": ["my"], "Yq": ["yq"]}
    orders |= {"qY": ["qy"], "nmY": ["dmy"], "nmn": ["dmy"], "mnY": ["mdy"], "mnn": ["mdy"]}
    if shape in ("nnY", "nnn"):
        known = {"%d%m": ["dmy"], "%m%d": ["mdy"], "%y%m": ["ymd"] if shape == "nnn" else []}
        orders[shape] = known.get(date_format[:2] + date_format[3:5]) or ["dmy", "mdy"]
    elif re.fullmatch(r"\d+[-/]\d+|[a-z]+(-| ?['’])\d\d", text):
        orders |= {"Yn": ["ym"], "nY": ["my"], "mn": ["my"]}
    days = set()
    for order in orders.get(shape, ()):
        part = dict(zip(order, parts, strict=True))
        year = int(part["y"])
        if len(part["y"]) == 2 and first_year is not None:
            year = first_year + (year - first_year) % 100
        elif len(part["y"]) != 4:
            continue
        month = part.get("m") or str(3 * int(part["q"][1:]) - 2)
        with suppress(ValueError):
            days.add(datetime(year, MONTH_NUMBERS.get(month) or int(month), int(part.get("d", 1))))
    if len(days) != 1:
        raise ValueError(text)
    return days.pop()
