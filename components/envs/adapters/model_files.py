"""Finding the files of a MuJoCo model: its includes, attached models, meshes, skins, textures and height fields.

Models are scanned with regular expressions, because MuJoCo accepts XML that Python's parser rejects.
"""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gymnasium

_MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")
_DIRECTORY_ATTRIBUTES = ("assetdir", "meshdir", "texturedir")
_COMMENT_OR_ELEMENT = re.compile(r"""<!--.*?-->|<(\w+)((?:\s*[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'))*)""", re.DOTALL)
_ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)


class _Attribute(NamedTuple):
    tag: str
    name: str
    value: str
    span: tuple[int, int]
    """The offsets of the value in its document."""

    @property
    def names_file(self) -> bool:
        """True for `file`, for the faces of a cube texture such as `fileup`, and for URDF's `filename`."""
        return self.name.startswith("file")


def is_bundled_model(name: str) -> bool:
    """Return whether Gymnasium's MuJoCo envs resolve `name` to one of their own models."""
    is_explicit_path = name.startswith((".", "/", "~")) or Path(name).is_absolute()
    return not is_explicit_path and (Path(gymnasium.__file__).parent / "envs/mujoco/assets" / name).is_file()


def is_model(path: Path) -> bool:
    """Return whether `path` has the suffix of an MJCF or URDF file."""
    return path.suffix.lower() in _MODEL_SUFFIXES


def read_model_files(model_path: Path) -> dict[Path, bytes]:
    """Return the contents of the model at the absolute `model_path`, and of every existing file that it names.

    Absolute paths in the contents are made relative, so a copy that keeps the directory layout is self-contained.
    """
    files: dict[Path, bytes] = {}
    _collect_model(model_path, files)
    return files


def _collect_model(model_path: Path, files: dict[Path, bytes]) -> None:
    documents = _read_documents(model_path)
    attributes = {path: list(_iterate_attributes(text)) for path, text in documents.items()}
    compiler = {item.name: item.value for items in attributes.values() for item in items if item.tag == "compiler"}
    for path, text in documents.items():
        relative_text = _make_paths_relative(text, attributes[path], model_path.parent, compiler)
        files[path] = relative_text.encode(errors="surrogateescape")

    subdirectories = ["", *(compiler[name] for name in _DIRECTORY_ATTRIBUTES if name in compiler)]
    for path, document_attributes in attributes.items():
        directories = [base / name for base in (model_path.parent, path.parent) for name in subdirectories]
        for attribute in document_attributes:
            if not attribute.names_file or attribute.tag == "include":
                continue
            names = [attribute.value]
            if compiler.get("strippath") == "true" or attribute.name == "filename":
                names.append(Path(attribute.value).name)
            for asset_path in _list_existing_files(directories, names):
                if asset_path in files:
                    continue
                if attribute.tag == "model" and is_model(asset_path):
                    _collect_model(asset_path, files)
                else:
                    files[asset_path] = asset_path.read_bytes()


def _read_documents(model_path: Path) -> dict[Path, str]:
    """Return the text of `model_path` and of the files that it includes, recursively."""
    documents: dict[Path, str] = {}
    pending_paths = [model_path]
    while pending_paths:
        path = pending_paths.pop()
        if path in documents:
            continue
        documents[path] = path.read_bytes().decode(errors="surrogateescape")
        for attribute in _iterate_attributes(documents[path]):
            if attribute.tag == "include":
                pending_paths += _list_existing_files([model_path.parent, path.parent], [attribute.value])
    return documents


def _iterate_attributes(text: str) -> Iterator[_Attribute]:
    for element in _COMMENT_OR_ELEMENT.finditer(text):
        if element[1]:
            for match in _ATTRIBUTE.finditer(text, *element.span(2)):
                yield _Attribute(element[1], match[1], html.unescape(match[3]), match.span(3))


def _list_existing_files(directories: list[Path], names: list[str]) -> list[Path]:
    """All matches are returned, so that MuJoCo's own search order selects the same one in a copy."""
    paths = [directory / name.replace("\\", "/") for directory in directories for name in names]
    normalized_paths = [Path(os.path.normpath(path)) for path in paths]
    return [path for path in normalized_paths if path.is_file()]


def _make_paths_relative(text: str, attributes: list[_Attribute], directory: Path, compiler: dict[str, str]) -> str:
    """Rewrite the absolute paths among `attributes`. `directory` and `compiler` are those of the top-level model."""
    for attribute in reversed(attributes):
        is_path = attribute.names_file or attribute.name in _DIRECTORY_ATTRIBUTES
        if not is_path or not Path(attribute.value).is_absolute():
            continue
        base = directory
        if attribute.tag not in ("compiler", "include", "model"):
            setting = "texturedir" if attribute.tag == "texture" else "meshdir"
            base = directory / compiler.get(setting, compiler.get("assetdir", ""))
        start, end = attribute.span
        text = text[:start] + html.escape(os.path.relpath(attribute.value, base)) + text[end:]
    return text
