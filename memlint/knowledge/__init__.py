"""Tables of what library calls do. A new library is taught by adding rows here."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def within(prefix: str, text: str) -> frozenset[str]:
    return frozenset(f"{prefix}.{word}" for word in text.split())
