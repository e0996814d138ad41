from support import run_python


def test_importing_lanefold_imports_no_other_library():
    code = """
        import sys, lanefold
        print(sorted(sys.modules.keys() & {"dask", "jax", "scipy", "sklearn", "torch"}))
    """
    assert run_python(code) == "[]"
