"""The stored format's number. Alembic keeps this table, so it has metadata of its own."""

from sqlalchemy import Column, MetaData, String, Table

versions = Table("tidemill_version", MetaData(), Column("version_num", String(32), primary_key=True))
