"""Prints each morning's activities in a home, discovered without labels.

python examples/morning_routine.py             a simulated home
python examples/morning_routine.py home.txt    your own log
"""

import csv
import random
import subprocess
import sys
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

MORNING_HOURS = range(5, 11)
SIMULATED_VISIT_HOURS = {"Bathroom": 7.0, "Kitchen": 7.75, "Lounge": 9.0, "Bedroom": 22.5}


def write_simulated_log(log_path: Path) -> Path:
    """Write two weeks of events in the CASAS format, with rooms as sensor names."""
    rng = random.Random(0)
    with log_path.open("w") as file:
        for day in range(14):
            midnight = datetime(2024, 1, 1) + timedelta(days=day, minutes=rng.gauss(0, 15))
            for room, hour in SIMULATED_VISIT_HOURS.items():
                for event_index in range(30):
                    time = midnight + timedelta(hours=hour, seconds=20 * event_index)
                    print(
                        f"{time:%Y-%m-%d,%H:%M:%S}", room, ("ON", "OFF")[event_index % 2], sep=",", file=file
                    )
    return log_path


def main(log_path: str | None = None) -> None:
    if log_path is None:
        print("The home is simulated.", file=sys.stderr)
    with TemporaryDirectory() as directory:
        source = log_path or write_simulated_log(Path(directory, "home.csv"))
        command = [sys.executable, "-m", "teasense", "discover", str(source)]
        if log_path is None:
            rooms_path = Path(directory, "rooms.csv")
            rooms_path.write_text(
                "sensor,room\n" + "".join(f"{room},{room}\n" for room in SIMULATED_VISIT_HOURS)
            )
            command += ["--rooms", str(rooms_path)]
        result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    rows = csv.DictReader(result.stdout.splitlines())
    visits = [(datetime.fromisoformat(row["start"]), row["context"]) for row in rows]
    morning_visits = [(start, activity) for start, activity in visits if start.hour in MORNING_HOURS]
    for day, day_visits in groupby(morning_visits, key=lambda visit: visit[0].date()):
        print(day, " > ".join(f"{start:%H:%M} {activity}" for start, activity in day_visits))
    sys.exit(result.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
