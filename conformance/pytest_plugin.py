"""The pytest plugin. Every pytest run loads this, so the rest is imported only for a case file."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "tensor conformance (*.cases.toml files)")
    group.addoption(
        "--conformance-target",
        action="append",
        default=[],
        metavar="NAME",
        help="a target's name, file.py:Class or module:Class; repeatable",
    )
    group.addoption(
        "--conformance-suite",
        action="append",
        default=[],
        metavar="NAME",
        help="a built-in suite to collect as well; repeatable",
    )
    group.addoption(
        "--conformance-known",
        action="append",
        default=[],
        metavar="FILE",
        help="known discrepancies, besides the adapters' own; repeatable",
    )
    group.addoption(
        "--conformance-config", metavar="FILE", help="named targets (default: conformance.toml)"
    )
    group.addoption(
        "--conformance-timeout", type=float, metavar="SECONDS", help="per case (default: 60)"
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(".cases.toml"):
        return None
    from conformance.pytest_items import CaseFile

    return CaseFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)  # before -k deselects
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    for name in dict.fromkeys(session.config.getoption("conformance_suite")):
        from conformance.pytest_items import Suite

        items += session.genitems(Suite.from_parent(session, name=name, nodeid=name))
