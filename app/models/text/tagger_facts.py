"""What a conversion writes for a tagging model."""

import msgspec

FACTS_FILE, NETWORK_FILE, TOKENIZER_FILE = "facts.json", "tagging.xml", "tokenizer.json"


class TagFacts(msgspec.Struct):
    tags: list[str]
    max_tokens: int
    padding: int
