"""Where filters are kept: one SQLite file for one server, or Redis/Valkey for several."""

from pathlib import Path

from momentap_service.stores.base import Store, StoreError


def open_store(location: str, lease_seconds: float, password: str | None = None) -> Store:
    """Open a `redis://`, `rediss://` or `valkey://` URL, or else a file."""
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        from momentap_service.stores.sqlite import SqliteStore

        return SqliteStore(Path(location).expanduser())
    if scheme not in ("redis", "rediss", "valkey", "valkeys"):
        raise StoreError(f"a store is a file name or a redis:// URL, not {scheme}://")
    from momentap_service.stores.redis import RedisStore

    return RedisStore(f"{scheme.replace('valkey', 'redis')}://{rest}", lease_seconds, password)
