"""Maps the top-level folders, which are the layers, onto the one package `planact`."""

from setuptools import find_packages, setup

FOLDERS = {"planact": "orchestrator"} | {
    f"planact.{layer}": layer for layer in ("reflection", "planner", "roles", "core")
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{package}.{inner}" for package, folder in FOLDERS.items() for inner in find_packages(folder)),
    ],
    package_data={"": ["py.typed", *(f"**/*.{kind}" for kind in ("md", "json", "html", "css", "js"))]},
    include_package_data=False,
)
