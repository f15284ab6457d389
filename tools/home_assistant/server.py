"""Runs a real Home Assistant on loopback until its standard input closes. Arguments: DIRECTORY PORT.

It runs in the environment of install.sh. The `hass` command is avoided, since it loads components that
contact other hosts. DIRECTORY/home.json lists entities to register, with their past states.
"""

import asyncio
import json
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from homeassistant import bootstrap, config_entries, core, core_config, loader
from homeassistant.auth.models import TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN
from homeassistant.components.http import config as http_config
from homeassistant.helpers import area_registry, device_registry, entity_registry, recorder
from homeassistant.setup import async_setup_component

HOST = "127.0.0.1"
COMPONENTS = "http auth api websocket_api config recorder history input_select input_text mqtt"


async def start_core(directory: Path, port: int) -> Any:
    (directory / "configuration.yaml").write_text("{}")
    # Every fallback of the HTTP configuration ends at a default, which would bind all interfaces.
    for default in (http_config._DEFAULT_CONFIG, http_config._DEFAULT_CONFIG_LEGACY_PORT):
        default.update(server_host=[HOST], server_port=port)
    hass = core.HomeAssistant(str(directory))
    loader.async_setup(hass)
    hass.config.skip_pip = True
    config = {"recorder": {"commit_interval": 1}}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    await async_setup_component(hass, "homeassistant", config)
    await core_config.async_process_ha_core_config(hass, {})
    recorder.async_initialize_recorder(hass)
    for component in COMPONENTS.split():
        assert await async_setup_component(hass, component, config), component
    return hass


async def write_tokens(hass: Any, path: Path) -> None:
    tokens = {}
    for group in ("system-admin", "system-users"):  # The first user becomes the owner.
        user = await hass.auth.async_create_user(group, group_ids=[group])
        refresh_token = await hass.auth.async_create_refresh_token(
            user,
            client_name="tests",
            token_type=TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN,
            access_token_expiration=timedelta(days=1),
        )
        tokens[group] = hass.auth.async_create_access_token(refresh_token)
    path.write_text(json.dumps(tokens))


async def register_home(hass: Any, entities: dict[str, Any]) -> None:
    """Each entity has `states` as (age in seconds, state), and may have a `device`, in an `area`."""
    entry = config_entries.ConfigEntry(
        domain="simulated_home", title="Home", data={}, options={}, source="user", unique_id=None, version=1,
        minor_version=1, discovery_keys={}, subentries_data=None,
    )  # fmt: skip
    await hass.config_entries.async_add(entry)  # A device needs an entry. Its domain has no code to load.
    entry_id, changes = entry.entry_id, []
    for entity_id, entity in entities.items():
        domain, _, name = entity_id.partition(".")
        devices = device_registry.async_get(hass)
        device = devices.async_get_or_create(
            config_entry_id=entry_id, identifiers={("home", entity.get("device", name))}
        )
        if "area" in entity:
            area = area_registry.async_get(hass).async_get_or_create(entity["area"])
            devices.async_update_device(device.id, area_id=area.id)
        category = entity.get("category")
        entity_registry.async_get(hass).async_get_or_create(
            domain,
            entity.get("platform", "home"),
            name,
            suggested_object_id=name,
            device_id=device.id,
            entity_category=category and entity_registry.EntityCategory(category),
            original_device_class=entity["attributes"].get("device_class"),
            unit_of_measurement=entity["attributes"].get("unit_of_measurement"),
        )
        changes += [(entity["now"] - age_s, entity_id, state) for age_s, state in entity["states"]]
    for timestamp, entity_id, state in sorted(changes):
        hass.states.async_set(entity_id, state, entities[entity_id]["attributes"], timestamp=timestamp)


async def run_server(directory: Path, port: int) -> None:
    hass = await start_core(directory, port)
    if not (tokens_path := directory / "tokens.json").exists():
        await write_tokens(hass, tokens_path)
        await register_home(hass, json.loads((directory / "home.json").read_text()))
    await hass.async_start()
    await recorder.get_instance(hass).async_block_till_done()
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(run_server(Path(sys.argv[1]), int(sys.argv[2])))
