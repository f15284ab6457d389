"""The prefix of each source's channel names, which the profile keeps so that it is the same in every run.

The first sampled source and the first home have none, so adding a source renames no taught channel.
"""

from collections.abc import Sequence
from itertools import count

from teasense.sources.arguments import SourceIdentity
from teasense.storage import Profile
from teasense.storage.database import translate_decode_errors

PREFIXES_KEY = "source_prefixes"

type StoredPrefix = tuple[SourceIdentity, str]


def assign_prefixes(profile: Profile, identities: Sequence[SourceIdentity]) -> list[str]:
    stored = _load_prefixes(profile)
    prefixes: dict[int, str] = {}

    def is_in_use(prefix: str, is_home: bool) -> bool:
        return any(prefixes[i] == prefix and (prefix or identities[i].is_home == is_home) for i in prefixes)

    for is_match in (_has_same_name, _has_same_location):
        for known, prefix in stored:
            for index, identity in enumerate(identities):
                is_free = index not in prefixes and not is_in_use(prefix, identity.is_home)
                if is_free and is_match(known, identity):
                    prefixes[index] = prefix
    # A profile from before the prefixes were stored is more likely a board's than a phone's.
    for index, identity in sorted(enumerate(identities), key=lambda item: item[1].kind == "phone"):
        if index in prefixes:
            continue
        owners = [known for known, prefix in stored if not prefix and known.is_home == identity.is_home]
        if len(identities) > 1 and owners:  # It may be the same source at another location.
            is_successor = any(o.kind == identity.kind and not (o.name and identity.name) for o in owners)
        else:
            is_successor = not (identity.name and owners and all(owner.name for owner in owners))
        if is_successor and not is_in_use("", identity.is_home):
            prefixes[index] = ""
            continue
        taken = {prefix.casefold() for prefix in (*prefixes.values(), *(prefix for _, prefix in stored))}
        candidates = (identity.label + (str(number) if number > 1 else "") for number in count(1))
        prefixes[index] = next(prefix for prefix in candidates if prefix.casefold() not in taken)
    return [prefixes[index] for index in range(len(identities))]


def store_prefix(profile: Profile, identity: SourceIdentity, prefix: str) -> None:
    stored = _load_prefixes(profile)
    for position, (known, known_prefix) in enumerate(stored):
        if _has_same_name(known, identity) or _has_same_location(known, identity):
            if known_prefix != prefix:
                continue
            stored[position] = identity._replace(name=identity.name or known.name), prefix
            break
    else:
        stored.append((identity, prefix))
    if stored != _load_prefixes(profile):
        profile.database.set_metadata(PREFIXES_KEY, [[*known, prefix] for known, prefix in stored])


def _load_prefixes(profile: Profile) -> list[StoredPrefix]:
    with translate_decode_errors():
        entries = profile.database.get_metadata(PREFIXES_KEY, [])
        return [(SourceIdentity(*fields), str(prefix)) for *fields, prefix in entries]


def _has_same_name(known: SourceIdentity, identity: SourceIdentity) -> bool:
    is_same_stream = known.is_home == identity.is_home
    return is_same_stream and bool(identity.name) and known.name.casefold() == identity.name.casefold()


def _has_same_location(known: SourceIdentity, identity: SourceIdentity) -> bool:
    return known.location == identity.location and not (known.name and identity.name)
