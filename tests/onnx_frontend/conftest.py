from tests.support import ModuleOfExtra


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleOfExtra.from_parent(parent, path=module_path)
