"""The full-text index, as SQL of each database, since SQLAlchemy has no form for it."""

TABLE = "tidemill_words"
# PostgreSQL's English stems without its stop words, which would drop the "IT" of "IT-2041".
CONFIGURATION = "tidemill_english"

POSTGRESQL_CONFIGURATION = (
    f"CREATE TEXT SEARCH DICTIONARY {CONFIGURATION} (TEMPLATE = snowball, LANGUAGE = english)",
    f"CREATE TEXT SEARCH CONFIGURATION {CONFIGURATION} (COPY = simple)",
    f"ALTER TEXT SEARCH CONFIGURATION {CONFIGURATION} ALTER MAPPING FOR asciiword, word WITH {CONFIGURATION}",
)
POSTGRESQL_TABLE = (
    f"CREATE TABLE {TABLE} (id BIGINT PRIMARY KEY, words TSVECTOR NOT NULL)",
    f"CREATE INDEX {TABLE}_index ON {TABLE} USING gin (words)",
)
SQLITE_TABLE = (f"CREATE VIRTUAL TABLE {TABLE} USING fts5(words, content='', tokenize='porter ascii')",)
