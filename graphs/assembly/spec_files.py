"""The files that make a spec self-contained, for a run directory or a remote worker."""

from graphs.assembly.user_code import CODE_DIRECTORY, UserCode
from graphs.spec.loader import Spec
from graphs.spec.nodes import Node
from graphs.spec.yaml_io import dump_yaml


def collect_spec_files(spec: Spec, code: UserCode) -> dict[str, bytes]:
    """Return file contents by relative path: `code/`, `env_files/`, and the resolved `spec.yaml` that names them."""
    code_files = code.files
    tree = code.env_files.rewrite_spec(spec.tree)
    if code.entries:
        imports = [f"{CODE_DIRECTORY}/{entry}" if entry in code_files else entry for entry in code.entries]
        tree = tree.add_entries(imports=Node.wrap(imports, tree.location))
    if tree.get("data_files").value:
        data_paths = [f"{CODE_DIRECTORY}/{name}" for name in code.declared_names]
        data_paths += code.env_files.declared_names.values()
        tree = tree.add_entries(data_files=Node.wrap(data_paths, tree.location))
    files = {f"{CODE_DIRECTORY}/{name}": content for name, content in code_files.items()}
    return files | code.env_files.files | {"spec.yaml": dump_yaml(tree).encode()}
