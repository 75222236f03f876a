"""What libraries do. The built-in models and a user's own are TOML files of one format: see docs/models.md."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def within(prefix: str, text: str) -> frozenset[str]:
    return frozenset(f"{prefix}.{word}" for word in text.split())
