"""Print the requirements of the components that server.py loads. It runs in Home Assistant's environment."""

import json
from importlib.resources import files

# MQTT's setup imports hassio. The others are those of server.py.
_COMPONENTS = (
    "http auth api websocket_api config recorder history mqtt hassio input_select input_text "
    "binary_sensor sensor select text"
)


def print_requirements() -> None:
    package = files("homeassistant")
    print(f"--constraint {package / 'package_constraints.txt'}")
    pending, visited = _COMPONENTS.split(), set()
    while pending:
        if (component := pending.pop()) not in visited:
            visited.add(component)
            manifest = json.loads((package / "components" / component / "manifest.json").read_text())
            pending += manifest.get("dependencies", [])
            print(*manifest.get("requirements", []), sep="\n")


if __name__ == "__main__":
    print_requirements()
