"""Which revision of a hub's model is on this machine. Nothing here goes online."""

from pathlib import Path


def snapshot_on_disk(hub_id: str) -> str | None:
    """Return the model's id with the commit that would be loaded, or None if it has not been downloaded."""
    try:
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(hub_id, "config.json")
    except (ImportError, ValueError):  # The extra is not installed, or this is no hub id.
        return None
    return f"{hub_id}@{Path(config).parent.name[:12]}" if isinstance(config, str) else None
