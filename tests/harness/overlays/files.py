"""Writes documents in the ways that users and their editors save them."""

import json
import re
from collections import Counter
from dataclasses import dataclass

import yaml

from .chance import Chance

BOM = "\ufeff"
NEEDS_NO_QUOTES = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z$/][\w./@-]*\Z")


class Unquoted(str):
    """A scalar whose type is for the reader to decide."""


class Folded(str):
    """Text that is saved as a block after `>`."""


@dataclass
class Documents:
    """A file or, within a document, the text of an inline patch."""
    items: list
    json_allowed: bool = True


class _Dumper(yaml.SafeDumper):
    def represent_str(self, text):
        style = "|" if "\n" in text else None if NEEDS_NO_QUOTES.match(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_unquoted(self, text):
        return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), str(text))


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Folded, lambda dumper, text: dumper.represent_scalar(
    "tag:yaml.org,2002:str", str(text), ">"))
_Dumper.add_representer(Unquoted, _Dumper.represent_unquoted)
_Dumper.add_representer(Documents, lambda dumper, inline: dumper.represent_str(
    "---\n".join(_dump(each) for each in inline.items)))


def _dump(document, flow=False):
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000,
                     default_flow_style=None if flow else False)


def _text(chance, documents):
    if len(documents.items) == 1 and documents.json_allowed and chance.uses("JSON", 0.08):
        return json.dumps(documents.items[0], indent=2,
                          default=lambda inline: "\n---\n".join(map(json.dumps, inline.items)))
    texts = [_dump(each, flow=chance.uses("flow style", 0.2)) for each in documents.items]
    chance.features["anchors"] += any("&id0" in text for text in texts)
    if chance.uses("comments", 0.3):
        texts = ["# kind: Comment\n" + re.sub(r"(?m)^\w+:.*", r"\g<0>  # why: not", text)
                 for text in texts]
    if chance.uses("empty documents", 0.2):
        # Of other files, kustomize reads the first document even if it is empty.
        holds_objects = all("metadata" in each for each in documents.items)
        texts.insert(chance.randint(0 if holds_objects else 1, len(texts)),
                     chance.choice(["\n", "# nothing\n"]))
    text = chance.choice(["", "", "---\n"]) + "---\n".join(texts)
    return text.rstrip("\n") if chance.uses("no last newline", 0.1) else text


def save(directory, files, seed):
    """Writes a mapping from paths to Documents or bytes, and returns the features it used."""
    features = Counter()
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Documents):
            chance = Chance(f"{seed} {name}")
            text = _text(chance, content)
            if chance.uses("CRLF", 0.15):
                text = text.replace("\n", "\r\n")
            # Kustomize tells JSON from YAML by the first byte.
            if text[:1] not in "[{" and chance.uses("BOM", 0.1):
                text = BOM + text
            features.update(chance.features)
            content = text.encode()
        path.write_bytes(content)
    return features
