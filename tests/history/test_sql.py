import sqlite3

from cachewatch import sql


class Watched(sqlite3.Connection):
    """Notes each distinct statement, as the connection's own cache does."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.statements = set()

    def execute(self, query, values=()):
        self.statements.add(query)
        return super().execute(query, values)

    def executemany(self, query, rows):
        self.statements.add(query)
        return super().executemany(query, rows)


def test_batches_of_any_size_leave_sqlite_one_statement_to_keep_with_its_values():
    db = Watched(":memory:")
    db.executescript("CREATE TABLE records (id, record)")
    for size in range(1, 20):
        sql.insert(db, "records", [(number, b"record") for number in range(size)])
    assert [query.count("?") for query in db.statements] == [2]
    assert db.execute("SELECT count(*) FROM records").fetchone() == (190,)
