"""Turns the indexes of words and vectors off and on. Both are derived, so no model runs either way."""

from tidemill.search.index.upkeep import purge_indexes, refresh_indexes
from tidemill.search.index.word_upkeep import rebuild_words
from tidemill.store.store import Store
from tidemill.store.switches import keeps_indexes, switch_indexes


def set_indexes(store: Store, on: bool) -> None:
    with store.write() as tx:
        if keeps_indexes(tx) != on:
            switch_indexes(tx, on)
            rebuild_words(tx)
    if on:
        refresh_indexes(store)
    else:
        purge_indexes(store)
