"""The policy file: plain JSON with a format version and a digest of its own content."""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from abstain.errors import InputError
from abstain.goals.certificate import By, Certificate
from abstain.io.atomic import PathLike
from abstain.policy.evidence import Evidence
from abstain.policy.inputs import Inputs

FORMAT = "abstain-policy"
FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20


class StoredScore(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    why: str
    settings: dict[str, Any]


class StoredPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    written_by: str
    certificate: Certificate
    threshold: float | None
    by: By | None
    thresholds: dict[str, float | None]
    inputs: Inputs
    score: StoredScore
    evidence: Evidence


def _digest(content: dict[str, Any]) -> str:
    """Blind to layout, key order and 1 against 1.0, which tools that pass JSON along may change."""
    canonical = json.loads(json.dumps(content), parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()[:16]


def to_document(stored: StoredPolicy) -> dict[str, Any]:
    content = msgspec.json.decode(msgspec.json.encode(stored))
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "id": _digest(content), **content}


def from_document(document: Any, where: str) -> StoredPolicy:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{where} is not a policy. Give the file that `abstain fit` wrote.")
    version = document.get("format_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{where} has format version {version!r}, but this abstain reads version {FORMAT_VERSION}. "
            "Upgrade abstain."
        )
    content = {key: value for key, value in document.items() if key not in ("format", "format_version", "id")}
    try:
        stored = msgspec.convert(content, StoredPolicy)
        intact = document.get("id") == _digest(content)
    except (msgspec.ValidationError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{where} is damaged: {error}. Restore it, or fit the policy again.") from error
    if not intact:
        raise InputError(
            f"{where} was changed after it was fitted, so its certificate no longer applies. "
            "Restore it, or fit the policy again."
        )
    return stored


def read_document(path: PathLike) -> Any:
    try:
        with Path(path).open("rb") as file:
            start = file.read(1024)
            # Predictions given in place of a policy may be huge: refuse them on sight.
            if b"{" not in start[:64]:
                return None
            if Path(path).stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a policy.")
            return json.loads(start + file.read(), parse_constant=_refuse_constant)
    except OSError as error:
        raise InputError(f"Cannot read the policy {path}: {error.strerror}.") from error
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a policy, or is cut short or damaged ({error}). Restore it, or fit it again."
        ) from error


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number that JSON allows")
