"""Nexmark's queries in SQL. DuckDB's answers check those of the jobs, and Flink is timed beside them.

DuckDB's times are milliseconds since the epoch, and Flink's are timestamps.
"""

BANDS = ["", *(f" filter (where {it})" for it in ["price < 10000", "price >= 10000 and price < 1000000", "price >= 1000000"])]
COUNTS = ", ".join(f"count(*){band}" for band in BANDS)
DISTINCT = ", ".join(f"count(distinct {column}){band}" for column in ["bidder", "auction"] for band in BANDS)
BID = "auction, bidder, price, channel, url, ts, extra"
AUCTION = "id, item, description, initial_bid, reserve, ts, expires, seller, category, extra"
WHILE_OPEN = "auction a join bid b on a.id = b.auction and b.ts between a.ts and a.expires"
KNOWN_CHANNELS = ["apple", "google", "facebook", "baidu"]


def of(table: str, columns: str) -> str:
    return ", ".join(f"{table}.{column}" for column in columns.split(", "))


def queries(*, divided_by: str, mean: str, day: str, minute: str, hour: str, id_in_url: str, folder: str) -> dict[str, str]:
    """Those that differ between the engines only in the spelling of a function."""
    euros = f"price * 908 {divided_by} 1000"
    known = " ".join(f"when '{name}' then '{number}'" for number, name in enumerate(KNOWN_CHANNELS))
    return {
        "q0": "select auction, bidder, price, ts, extra from bid",
        "q1": f"select auction, bidder, {euros}, ts, extra from bid",
        "q2": "select auction, price from bid where mod(auction, 123) = 0",
        "q3": """select p.name, p.city, p.state, a.id from auction a join person p on a.seller = p.id
            where a.category = 10 and p.state in ('OR', 'ID', 'CA')""",
        "q4": f"""select category, {mean}
            from (select a.category, max(b.price) as price from {WHILE_OPEN} group by a.id, a.category) group by category""",
        "q9": f"""select {AUCTION}, auction, bidder, price, bid_ts, bid_extra from (
                select a.*, b.auction, b.bidder, b.price, b.ts as bid_ts, b.extra as bid_extra,
                    row_number() over (partition by a.id order by b.price desc, b.ts) as place
                from {WHILE_OPEN})
            where place <= 1""",
        "q10": f"select auction, bidder, price, ts, extra, {day}, {minute} from bid",
        "q14": f"""select auction, bidder, {euros},
                case when {hour} between 8 and 18 then 'dayTime' when {hour} <= 6 or {hour} >= 20 then 'nightTime'
                    else 'otherTime' end,
                ts, extra, count_c(extra)
            from bid where {euros} > 1000000 and {euros} < 50000000""",
        "q15": f"select {day}, {COUNTS}, {DISTINCT} from bid group by {day}",
        "q16": f"select channel, {day}, max({minute}), {COUNTS}, {DISTINCT} from bid group by channel, {day}",
        "q17": f"select auction, {day}, {COUNTS}, min(price), max(price), {mean}, sum(price) from bid group by auction, {day}",
        "q18": f"""select {BID}
            from (select *, row_number() over (partition by bidder, auction order by ts desc) as place from bid)
            where place <= 1""",
        "q19": f"""select {BID}, place
            from (select *, row_number() over (partition by auction order by price desc, ts) as place from bid)
            where place <= 10""",
        "q20": f"select {of('b', BID)}, {of('a', AUCTION)} from bid b join auction a on b.auction = a.id where a.category = 10",
        "q21": f"""select auction, bidder, price, channel, case lower(channel) {known} else {id_in_url} end from bid
            where {id_in_url} is not null or lower(channel) in {tuple(KNOWN_CHANNELS)}""",
        "q22": f"select auction, bidder, price, channel, {', '.join(folder.format(it) for it in [3, 4, 5])} from bid",
    }


DUCKDB = queries(
    divided_by="//",
    mean="sum(price) // count(*)",
    day="strftime(epoch_ms(ts), '%Y-%m-%d')",
    minute="strftime(epoch_ms(ts), '%H:%M')",
    hour="hour(epoch_ms(ts))",
    id_in_url="nullif(regexp_extract(url, '(&|^)channel_id=([^&]*)', 2), '')",
    folder="split_part(url, '/', {} + 1)",
) | {
    "q5": """select auction, bids
        from (select auction, ts // 2000 - back as pane, count(*) as bids from bid, range(5) slides(back) group by all)
        qualify bids = max(bids) over (partition by pane)""",
    "q6": f"""select seller, sum(price) over last_ten // count(*) over last_ten
        from (select seller, price, b.ts from {WHILE_OPEN} qualify row_number() over (partition by id order by price desc, b.ts) = 1)
        window last_ten as (partition by seller order by ts rows 9 preceding)""",
    "q7": "select auction, price, bidder, ts, extra from bid qualify price = max(price) over (partition by ts // 10000)",
    "q8": """select id, name, ts // 10000 * 10000 from person p
        where exists (from auction a where a.seller = p.id and a.ts // 10000 = p.ts // 10000)""",
    "q11": """select bidder, count(*), min(ts), max(ts) + 10000
        from (select *, count_if(gap > 10000) over (partition by bidder order by ts) as session
            from (select bidder, ts, ts - lag(ts, 1, ts) over (partition by bidder order by ts) as gap from bid))
        group by bidder, session""",
    # The windows depend on the clock, so the check adds each bidder's up.
    "q12": "select bidder, count(*) from bid group by bidder",
    "q13": "select auction, bidder, price, ts, key::text from bid join range(10000) side(key) on auction % 10000 = key",
}


def windows(table: str, kind: str = "tumble", slide: str = "", time: str = "ts") -> str:
    return f"table({kind}(table {table}, descriptor({time}), {slide} interval '10' second))"


WINDOW = "window_start, window_end"
SAME_WINDOW = "a.window_start = b.window_start and a.window_end = b.window_end"
SLIDING = windows("bid", "hop", "interval '2' second,")
BIDS_BY_AUCTION = f"(select auction, {WINDOW}, count(*) as bids from {SLIDING} group by auction, {WINDOW})"
SESSION = "(ts, interval '10' second)"

# Flink SQL cannot run q6, since its `over` takes no updates.
FLINK = queries(
    divided_by="/",
    mean="avg(price)",
    day="date_format(ts, 'yyyy-MM-dd')",
    minute="date_format(ts, 'HH:mm')",
    hour="hour(ts)",
    id_in_url="regexp_extract(url, '(&|^)channel_id=([^&]*)', 2)",
    folder="split_index(url, '/', {})",
) | {
    "q5": f"""select auction, bids from {BIDS_BY_AUCTION} a
        join (select {WINDOW}, max(bids) as most from {BIDS_BY_AUCTION} group by {WINDOW}) b on {SAME_WINDOW} and bids >= most""",
    "q7": f"""select auction, price, bidder, ts, extra from bid
        join (select window_end, max(price) as most from {windows("bid")} group by {WINDOW}) on price = most
        where ts >= window_end - interval '10' second and ts < window_end""",
    "q8": f"""select id, name, a.window_start from (select id, name, {WINDOW} from {windows("person")} group by id, name, {WINDOW}) a
        join (select seller, {WINDOW} from {windows("auction")} group by seller, {WINDOW}) b on id = seller and {SAME_WINDOW}""",
    "q11": f"select bidder, count(*), session_start{SESSION}, session_end{SESSION} from bid group by bidder, session{SESSION}",
    "q12": f"""select bidder, count(*), {WINDOW} from {windows("arriving_bid", time="arrival")} group by bidder, {WINDOW}""",
    "q13": """select auction, bidder, price, ts, label from arriving_bid
        join side for system_time as of arrival on mod(auction, 10000) = side.id""",
}
