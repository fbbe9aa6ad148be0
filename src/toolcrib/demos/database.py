"""An agent that answers questions about a database by exploring its tables and writing SQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

from toolcrib import toolkits
from toolcrib.api.registry import ToolRegistry
from toolcrib.base.calls import Principal
from toolcrib.base.messages import Phrase
from toolcrib.demos.demo import Demo, Language, Step
from toolcrib.demos.shop_data import fill

QUESTION = Phrase("Which customer has spent the most?", "哪位顾客消费最多？")


def set_up(registry: ToolRegistry, folder: Path, language: Language) -> Principal:
    with closing(sqlite3.connect(folder / "shop.db")) as db, db:
        fill(db, language)
    registry.register_all(toolkits.sql(folder / "shop.db"))
    return Principal("analyst")


DEMO = Demo(
    title=Phrase("Questions about a database, in plain language", "用自然语言查询数据库"),
    system=Phrase(
        "Answer from the shop's database. List its tables, describe those you need, then write one query.",
        "请根据商店的数据库作答。先列出表，再查看需要的表结构，然后写一条查询。",
    ),
    set_up=set_up,
    try_saying=QUESTION,
    script=[
        Step(Phrase("Find the tables", "先看有哪些表"), "list_tables", "{}", user=QUESTION),
        Step(Phrase("Learn the columns", "再看表结构"), "describe_table", '{"table": "orders"}'),
        Step(
            Phrase("Ask in SQL", "用 SQL 查询"),
            "query_data",
            '{"sql": "SELECT customer, sum(cents) / 100.0 AS yuan FROM orders GROUP BY 1 ORDER BY 2 DESC"}',
        ),
        Step(
            Phrase("It cannot write", "不能修改数据"),
            "query_data",
            '{"sql": "DELETE FROM orders"}',
            user=Phrase("Now clear the orders.", "把订单都删掉。"),
        ),
    ],
)
