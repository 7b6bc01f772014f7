from dataclasses import fields

import pytest

from planact import PlanactError, Role
from planact.roles import analyst, coder, mcp_server, mcp_servers, researcher, writer
from planact.roles.builtin.common.role_options import RoleOptions


def test_a_specialist_takes_every_option_of_a_role():
    assert set(RoleOptions.__annotations__) == {field.name for field in fields(Role) if field.init}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: analyst("a.csv", max_row=5), r"analyst\(\).*did you mean 'max_rows'"),
        (lambda: researcher(search=print), r"researcher\(\).*did you mean 'web_search'"),
        (lambda: coder(max_step=5), r"coder\(\).*did you mean 'max_steps'"),
        (lambda: mcp_server("shop", name="shop", aproval=["*"]), r"mcp_server\(\).*did you mean 'approval'"),
        (lambda: mcp_servers("mcp.json", approval=["*"]), r"mcp_servers\(\): unknown option 'approval'"),
        (lambda: analyst("a.csv", day_first="no"), "True or False"),
        (lambda: analyst("a.csv", encoding="hex"), "no encoding called"),
        (lambda: researcher(""), "takes a path"),
        (lambda: writer(""), "takes a path"),
    ],
)
def test_a_mistaken_argument_is_named(make, message):
    with pytest.raises(PlanactError, match=message):
        make()
