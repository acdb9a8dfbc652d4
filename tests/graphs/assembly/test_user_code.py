import pytest

from graphs.assembly.user_code import UserCode
from graphs.errors import SpecError
from graphs.spec.loader import load_spec
from tests.graphs.specs import make_counter_spec


def load_spec_with_imports(*imports):
    return load_spec(make_counter_spec(imports=list(imports)))


@pytest.mark.parametrize("entry", ["uninstalled_module", "needs_module.py"])
def test_user_code_defers_import_error_until_load(write, entry):
    write("needs_module.py", "import uninstalled_module\n")
    write("valid.py", "class Valid: ...\n")
    spec = load_spec_with_imports(entry, "valid.py")
    code = UserCode(spec, defer_import_errors=True)
    assert code.entries == ["valid.py"]
    assert len(code.import_errors) == 1
    assert "No module named 'uninstalled_module'" in str(code.import_errors[0])
    with pytest.raises(SpecError, match="No module named 'uninstalled_module'"):
        code.load(entry, spec.tree.get("imports").value[0])


def test_user_code_raises_import_error_by_default():
    with pytest.raises(SpecError, match="importing 'uninstalled_module' failed"):
        UserCode(load_spec_with_imports("uninstalled_module"))


def test_user_code_does_not_defer_other_errors(write):
    write("broken.py", "1 / 0\n")
    with pytest.raises(SpecError, match="ZeroDivisionError"):
        UserCode(load_spec_with_imports("broken.py"), defer_import_errors=True)


def test_user_code_does_not_defer_trust_check():
    with pytest.raises(SpecError, match="--trust"):
        UserCode(load_spec_with_imports("uninstalled_module"), trusted=False, defer_import_errors=True)


def test_user_code_collects_local_module_also_imported_by_skipped_file(write):
    write("local_constants.py", "VALUE = 1\n")
    write("needs_module.py", "import local_constants\nimport uninstalled_module\n")
    write("valid.py", "import local_constants\n")
    code = UserCode(load_spec_with_imports("needs_module.py", "valid.py"), defer_import_errors=True)
    assert list(code.files) == ["valid.py", "local_constants.py"]
